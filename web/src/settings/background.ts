/** Asks an admin for a model key on first run, and marks Settings while a key is missing or a restart is on offer. */
import { effect } from "@preact/signals";
import { modelKey, reloadModelKey } from "../agent/model-key";
import { setBadge } from "../core/badges";
import { followPaths } from "../core/feed";
import { machines } from "../core/machines";
import { navigate, place } from "../core/router";
import { session } from "../core/session";
import { stored } from "../core/stored";
import { toast } from "../ui";

const askedForKey = stored("settings.asked-for-key", false);

export function start(): () => void {
  const reload = () => reloadModelKey().catch(() => {});
  const stops = [
    followPaths(() => ["/api/v1/model-key"], reload),
    effect(() => {
      const keyMissing = modelKey.value?.ready === false && session.value?.user.admin === true;
      const outdated = machines.value.some((each) => each.outdated);
      setBadge("settings", Number(keyMissing) + Number(outdated));
      if (!keyMissing || askedForKey.peek()) return;
      askedForKey.value = true;
      const action = { label: "Add key", run: () => navigate("/chat") };
      if (!place.peek().startsWith("/chat")) toast("The agent needs a model key.", { action, key: "model-key" });
    }),
  ];
  return () => {
    for (const stop of stops) stop();
    modelKey.value = undefined;
  };
}

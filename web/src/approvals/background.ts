/** Counts what waits on the navigation and the app's icon, and keeps this device's push subscription true. */
import { effect } from "@preact/signals";
import { setBadge } from "../core/badges";
import { errands, followErrands } from "./errands";
import { followPending, pending } from "./pending";
import { keepPushRenewed } from "./push";

export function start(): () => void {
  const stopCounting = effect(() => {
    const waiting = (pending.value?.length ?? 0) + (errands.value?.length ?? 0);
    setBadge("approvals", waiting);
    if (pending.value) navigator.setAppBadge?.(waiting).catch(() => {});
  });
  const stops = [followPending(), followErrands(), stopCounting, keepPushRenewed()];
  return () => {
    for (const stop of stops) stop();
  };
}

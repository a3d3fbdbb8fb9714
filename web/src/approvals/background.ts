/** Counts what waits on the navigation and the app's icon, and keeps this device's push subscription true. */
import { setBadge } from "../core/badges";
import { followPending, pending } from "./pending";
import { renewPush } from "./push";

export function start(): () => void {
  const stopFollowing = followPending();
  const stopCounting = pending.subscribe((waiting) => {
    setBadge("approvals", waiting?.length ?? 0);
    if (waiting) navigator.setAppBadge?.(waiting.length).catch(() => {});
  });
  renewPush().catch(console.warn);
  return () => {
    stopFollowing();
    stopCounting();
  };
}

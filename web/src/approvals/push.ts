/** This device's Web Push subscription. */
import { api } from "../core/api";
import type { PushStatus } from "../core/shapes.generated";
import { stored } from "../core/stored";

const WORKER_LIMIT_MS = 20_000;

/** The endpoint that the server was given; empty while notifications are off. */
const givenEndpoint = stored("push.endpoint", "");

export const fetchPushStatus = () => api.get<PushStatus>("/api/v1/push");

/** Why this browser cannot subscribe, and what to do about it. */
export function pushObstacle(): string | undefined {
  if (!isSecureContext) return "Browsers allow notifications only over HTTPS. Open roost at an https:// address.";
  if (!("PushManager" in window && "Notification" in window && "serviceWorker" in navigator))
    return "This browser has no push notifications. On an iPhone, tap Share, then Add to Home Screen, and open roost from there.";
  if (Notification.permission === "denied")
    return "Notifications are blocked for roost. Allow them in the browser’s settings for this site.";
  return undefined;
}

async function pushManager(): Promise<PushManager> {
  const late = new Promise<undefined>((resolve) => setTimeout(resolve, WORKER_LIMIT_MS));
  const registration = await Promise.race([navigator.serviceWorker.ready, late]);
  if (!registration) throw new Error("The app has not finished installing itself. Reload it and try again.");
  return registration.pushManager;
}

async function give(subscription: PushSubscription): Promise<void> {
  await api.put("/api/v1/push/subscription", subscription.toJSON());
  givenEndpoint.value = subscription.endpoint;
}

/** Changes take turns, across tabs too, or one would end the subscription that another has just made. */
async function inTurn(change: () => Promise<void>): Promise<void> {
  await (navigator.locks ? navigator.locks.request("roost-push", change) : change());
}

async function subscribeAfresh(serverKey: string): Promise<void> {
  const manager = await pushManager();
  // One that is left over may have expired, or belong to another server key.
  await (await manager.getSubscription())?.unsubscribe();
  const subscription = await manager
    .subscribe({ userVisibleOnly: true, applicationServerKey: serverKey })
    .catch((error) => {
      throw new Error(`The browser could not subscribe with its push service: ${error.message}`);
    });
  await give(subscription);
}

function isFor(serverKey: string, { options }: PushSubscription): boolean {
  if (!options.applicationServerKey) return true; // The browser does not say.
  const held = String.fromCharCode(...new Uint8Array(options.applicationServerKey));
  return held === atob(serverKey.replaceAll("-", "+").replaceAll("_", "/"));
}

/** Call it straight from a tap: Safari asks for permission only then. */
export async function enablePush({ public_key }: PushStatus): Promise<void> {
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error(pushObstacle() ?? "Notifications stay off until you allow them when the browser asks.");
  await inTurn(() => subscribeAfresh(public_key));
}

export function disablePush(): Promise<void> {
  return inTurn(async () => {
    await api.delete("/api/v1/push/subscription");
    givenEndpoint.value = "";
    if (!pushObstacle()) await (await (await pushManager()).getSubscription())?.unsubscribe();
  });
}

/** Browsers replace a subscription when they like, push services end one, and a restored server may not know it. */
async function renewPush(): Promise<void> {
  if (!givenEndpoint.value || pushObstacle() || Notification.permission !== "granted") return;
  const subscription = await (await pushManager()).getSubscription();
  const { public_key, subscribed } = await fetchPushStatus();
  if (!subscription || !isFor(public_key, subscription)) await subscribeAfresh(public_key);
  else if (subscription.endpoint !== givenEndpoint.value) await give(subscription);
  else if (!subscribed) await subscribeAfresh(public_key);
}

/** Renews now and whenever the app comes to the front, until the result is called. */
export function keepPushRenewed(): () => void {
  const renew = () => {
    if (document.visibilityState === "visible") inTurn(renewPush).catch(console.warn);
  };
  renew();
  document.addEventListener("visibilitychange", renew);
  return () => document.removeEventListener("visibilitychange", renew);
}

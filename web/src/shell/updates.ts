/** Installs the service worker, and moves to a new build at a moment when that loses nothing. */
import { feedEpoch } from "../core/feed";
import { navigate } from "../core/router";
import { settle, settled } from "../core/startup";
import { toast } from "../ui";

/** The worker fetches every screen for offline use, which waits for the first screen and then this much longer. */
const REGISTER_AFTER_MS = 2_000;
const LONGEST_START_MS = 60_000;

/** Drafts are stored, but a half-filled form or an upload under way is not. */
function holdsUnsavedWork(): boolean {
  const leaving = new Event("beforeunload", { cancelable: true });
  return !dispatchEvent(leaving) || document.querySelector("dialog[open]") !== null;
}

function watch(registration: ServiceWorkerRegistration, touched: () => boolean): void {
  const activate = () => registration.waiting?.postMessage({ type: "activate" });
  const offer = () => {
    if (!registration.waiting || !navigator.serviceWorker.controller) return;
    if ((document.hidden || !touched()) && !holdsUnsavedWork()) activate();
    else toast("A new version of roost is ready.", { action: { label: "Update", run: activate } });
  };
  const follow = () => registration.installing?.addEventListener("statechange", offer);
  const look = () => registration.update().catch(() => {});
  registration.addEventListener("updatefound", follow);
  document.addEventListener("visibilitychange", offer);
  // An upgrade restarts the server, so a reconnection is the moment to look.
  feedEpoch.subscribe(look);
  follow();
  offer();
}

export function followUpdates(): void {
  const workers = navigator.serviceWorker;
  if (!workers) return; // Browsers offer none on plain HTTP, except to localhost.

  let touched = false;
  for (const type of ["pointerdown", "keydown"])
    addEventListener(type, () => (touched = true), { capture: true, once: true });

  let controlled = workers.controller !== null;
  workers.addEventListener("controllerchange", () => {
    if (controlled && !holdsUnsavedWork()) location.reload();
    controlled = true;
  });
  workers.onmessage = ({ data }) => data?.type === "open" && navigate(data.place);

  const register = () =>
    workers.register("/sw.js").then((registration) => watch(registration, () => touched), console.warn);
  if (controlled) register();
  else settled.subscribe((ready) => ready && setTimeout(register, REGISTER_AFTER_MS));
  setTimeout(settle, LONGEST_START_MS);
}

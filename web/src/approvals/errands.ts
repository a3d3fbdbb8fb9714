/** What the agent waits for that is done on another screen: a login for the vault, or help in its browser. */
import { signal } from "@preact/signals";
import { Globe, type IconNode, KeyRound } from "lucide";
import { api } from "../core/api";
import { followPaths } from "../core/feed";
import { placeOf } from "../core/router";
import type { BrowserOverview, VaultRequest } from "../core/shapes.generated";

const REQUESTS = "/api/v1/vault/requests";
const BROWSER = "/api/v1/browser";
/** So that a device whose clock is ahead does not ask without a pause. */
const LEAST_WAIT_MS = 5_000;

interface Errand {
  icon: IconNode;
  title: string;
  detail: string;
  to: string;
}

/** Undefined until they have been fetched. */
export const errands = signal<Errand[] | undefined>(undefined);
export const errandsProblem = signal<unknown>(undefined);

let started = 0;
let expiry: number | undefined;

export async function reloadErrands(): Promise<void> {
  const attempt = ++started;
  try {
    const [requests, { leases }] = await Promise.all([
      api.get<VaultRequest[]>(REQUESTS),
      api.get<BrowserOverview>(BROWSER),
    ]);
    if (attempt !== started) return;
    const logins = requests.map(({ id, sites, reason }) => ({
      icon: KeyRound,
      title: `Give a login for ${sites.join(", ")}`,
      detail: reason,
      to: placeOf("settings", "vault", id),
    }));
    const handovers = leases
      .filter(({ plea }) => plea)
      .map(({ id, plea }) => ({
        icon: Globe,
        title: "Take over the browser",
        detail: plea,
        to: placeOf("browser", id),
      }));
    errands.value = [...logins, ...handovers];
    errandsProblem.value = undefined;
    // The feed says nothing when a request runs out.
    clearTimeout(expiry);
    const waits = requests.map(({ expires_at }) => Math.max(LEAST_WAIT_MS, expires_at * 1000 - Date.now()));
    if (waits.length) expiry = window.setTimeout(reloadErrands, Math.min(...waits));
  } catch (error) {
    if (attempt === started) errandsProblem.value = error;
  }
}

/** Keeps `errands` current until the returned function is called. */
export function followErrands(): () => void {
  const stop = followPaths(() => [REQUESTS, BROWSER], reloadErrands);
  return () => {
    stop();
    started++;
    clearTimeout(expiry);
    errands.value = undefined;
  };
}

/** Who this device is paired as. */
import { signal } from "@preact/signals";
import type { Paired } from "./shapes.generated";
import { forgetStored, stored } from "./stored";

export const session = stored<Paired | null>("session", null);
const lastUserId = stored("last-user", "");

/** Why the server ended the session, for the pairing screen to say. */
export const endedBecause = signal("");

export function beginSession(next: Paired): void {
  if (lastUserId.value && lastUserId.value !== next.user.id) forgetStored();
  lastUserId.value = next.user.id;
  endedBecause.value = "";
  session.value = next;
}

/** Drops a token that the server refused. Drafts stay, in case the same user pairs again. */
export function loseSession(reason: string): void {
  if (!session.value) return;
  endedBecause.value = reason;
  session.value = null;
}

/** Forgets the token, drafts and preferences. The caller revokes the device first. */
export function signOut(): void {
  forgetStored();
  location.replace("/");
}

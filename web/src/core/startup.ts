/** Says when the first screen has what it needs, so that downloads for later do not compete with it. */
import { signal } from "@preact/signals";

export const settled = signal(false);

export function settle(): void {
  settled.value = true;
}

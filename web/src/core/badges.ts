/** Counts shown on the navigation, by area: `setBadge("approvals", 3)`. */
import { signal } from "@preact/signals";

export const badges = signal<Readonly<Record<string, number>>>({});

export function setBadge(area: string, count: number): void {
  badges.value = { ...badges.peek(), [area]: count };
}

/** The app's place, kept in the URL's fragment: `/#/chat/ID` is the place `/chat/ID`. */
import { computed, signal } from "@preact/signals";

/** The whole fragment, which may also be `pair=CODE` or `share=TOKEN`. */
export const fragment = signal(location.hash.slice(1));
addEventListener("hashchange", () => {
  fragment.value = location.hash.slice(1);
});

export const place = computed(() => (fragment.value.startsWith("/") ? (fragment.value.split("?")[0] ?? "/") : "/"));

/** What follows `?` in the fragment. */
export const placeQuery = computed(() => new URLSearchParams(fragment.value.split("?")[1]));

/** The place's decoded segments: `["chat", "ID"]`. */
export const segments = computed(() => place.value.split("/").filter(Boolean).map(decode));

/** What the shell passes to a screen: the segments after the screen's own. */
export interface ScreenProps {
  path: string[];
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** Builds a place from raw segments: `placeOf("files", "my notes")` is `/files/my%20notes`. */
export function placeOf(...parts: string[]): string {
  return `/${parts.map(encodeURIComponent).join("/")}`;
}

export function navigate(to: string, { replace = false } = {}): void {
  if (replace) history.replaceState(null, "", `#${to}`);
  else location.hash = to;
  fragment.value = location.hash.slice(1);
}

/** Signals whose values survive a reload, and follow changes made in the app's other tabs. */
import { type Signal, signal } from "@preact/signals";

const PREFIX = "roost.v1.";
const known = new Map<string, { value: Signal<unknown>; initial: unknown; perTab: boolean }>();

function read(key: string, initial: unknown, perTab = false): unknown {
  try {
    const text = (perTab ? sessionStorage.getItem(PREFIX + key) : null) ?? localStorage.getItem(PREFIX + key);
    return text === null ? initial : JSON.parse(text);
  } catch {
    return initial;
  }
}

function write(key: string, value: unknown, initial: unknown, perTab: boolean): void {
  const text = JSON.stringify(value);
  try {
    if (perTab) sessionStorage.setItem(PREFIX + key, text);
    if (text === JSON.stringify(initial)) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, text);
  } catch (error) {
    console.warn(`Could not store ${key}; it lasts until the page closes.`, error);
  }
}

/**
 * The one signal for `key`. Values must be JSON; assign a new value rather than changing the old one. With `perTab`,
 * a tab starts with the latest value, and then keeps its own.
 */
export function stored<T>(key: string, initial: T, { perTab = false } = {}): Signal<T> {
  let entry = known.get(key);
  if (!entry) {
    entry = { value: signal(read(key, initial, perTab)), initial, perTab };
    entry.value.subscribe((value) => write(key, value, initial, perTab));
    known.set(key, entry);
  }
  return entry.value as Signal<T>;
}

/** Forgets everything, so that the next user of this device finds nothing of the last one's. */
export function forgetStored(): void {
  for (const { value, initial } of known.values()) value.value = initial;
  for (const key of Object.keys(localStorage)) if (key.startsWith(PREFIX)) localStorage.removeItem(key);
}

addEventListener("storage", ({ key }) => {
  const name = key?.startsWith(PREFIX) ? key.slice(PREFIX.length) : "";
  const entry = known.get(name);
  if (entry && !entry.perTab) entry.value.value = read(name, entry.initial);
});

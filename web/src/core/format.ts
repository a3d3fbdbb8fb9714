/** Counts, sizes and times as people read them. */

/** "1 step", "2 steps". */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount.toLocaleString("en")} ${amount === 1 ? noun : plural}`;
}

export function formatBytes(bytes: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const amount = bytes / 1000 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${units[power]}`;
}

const SPANS: [Intl.RelativeTimeFormatUnit, number][] = [
  ["year", 365 * 86_400],
  ["month", 30 * 86_400],
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
];

/** "5 minutes ago" or "in 2 hours", from seconds since the epoch. */
export function formatRelative(epochSeconds: number): string {
  const ahead = epochSeconds - Date.now() / 1000;
  const span = SPANS.find(([, seconds]) => Math.abs(ahead) >= seconds * 0.98);
  if (!span) return ahead > 5 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(Math.round(ahead / span[1]), span[0]);
}

export function formatMoment(epochSeconds: number, timeZone?: string): string {
  const parts = { day: "numeric", month: "short", hour: "numeric", minute: "2-digit" } as const;
  return new Date(epochSeconds * 1000).toLocaleString(undefined, { ...parts, timeZone });
}

/** `value` if it is text, and otherwise nothing. A guest may put any JSON where text belongs. */
export function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

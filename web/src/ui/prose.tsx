/** A sentence from the server, with what it put in backticks drawn as code. */
import type { ComponentChildren } from "preact";

/** Anything but a string is shown as it is. */
export function Prose({ text }: { text: ComponentChildren }) {
  if (typeof text !== "string") return <>{text}</>;
  return <>{text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>;
}

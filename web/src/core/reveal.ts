/** Makes a program's or a model's text safe to judge by eye. */

/** Control and direction characters, which hide or reorder what is around them. Joiners stay, for emoji. */
const HIDDEN = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029]/gu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's escape sequences
const TERMINAL_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;

/** Spells out invisible characters, so that a command that is approved is the command that was read. */
export function reveal(text: string): string {
  const spell = (hidden: string) => hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  return text.replace(HIDDEN, (hidden) => `⟨U+${spell(hidden)}⟩`);
}

/** Output without its colours, and with only the last state of a line that redraws itself. */
export function plainOutput(output: string): string {
  const lines = output.replace(TERMINAL_SEQUENCE, "").trimEnd().split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** What the key bar's keys do in a panel's text field. */

export type TextField = HTMLInputElement | HTMLTextAreaElement;

const lineStart = (text: string, at: number) => text.slice(0, at).lastIndexOf("\n") + 1;
const lineEnd = (text: string, at: number) => `${text}\n`.indexOf("\n", at);
const graphemeAt = (text: string, at: number) => new Intl.Segmenter().segment(text).containing(at)?.segment ?? "";

/** The place in the line around `line` that has the column of `at`. */
function sameColumn(text: string, at: number, line: number): number {
  if (line < 0 || line > text.length) return at;
  return Math.min(lineStart(text, line) + at - lineStart(text, at), lineEnd(text, line));
}

/** Where each key takes a caret. */
const MOVES: Record<string, (text: string, at: number) => number> = {
  ArrowLeft: (text, at) => at - graphemeAt(text, at - 1).length,
  ArrowRight: (text, at) => at + graphemeAt(text, at).length,
  ArrowUp: (text, at) => sameColumn(text, at, lineStart(text, at) - 1),
  ArrowDown: (text, at) => sameColumn(text, at, lineEnd(text, at) + 1),
  Home: lineStart,
  End: lineEnd,
};

export function insertInto(field: TextField, text: string): void {
  field.focus({ preventScroll: true });
  field.setRangeText(text, field.selectionStart ?? 0, field.selectionEnd ?? 0, "end");
  field.dispatchEvent(new InputEvent("input", { inputType: "insertFromPaste", bubbles: true }));
}

/** Returns whether the key means something in a field. */
export function pressIn(field: TextField, key: string): boolean {
  const move = MOVES[key];
  if (move) {
    field.focus({ preventScroll: true });
    const to = move(field.value, field.selectionEnd ?? 0);
    field.setSelectionRange(to, to);
  } else if (key === "Escape") {
    field.dispatchEvent(new KeyboardEvent("keydown", { key }));
  } else if (key === "Tab" || key.length === 1) {
    insertInto(field, key === "Tab" ? "\t" : key);
  } else {
    return false;
  }
  return true;
}

/** The bytes that keys and pastes send, as xterm defines them. */

export interface Chord {
  /** A character, or a name as `KeyboardEvent.key` gives it. */
  key: string;
  ctrl?: boolean;
  alt?: boolean;
  shift?: boolean;
}

const ESC = "\x1b";
const CURSOR_KEYS: Record<string, string> = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
const FIRST_FUNCTION_KEYS: Record<string, string> = { F1: "P", F2: "Q", F3: "R", F4: "S" };
// biome-ignore format: a table
const TILDE_KEYS: Record<string, number> = {
  Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21, F11: 23, F12: 24,
};
// biome-ignore format: a table
const CONTROL_ALIASES: Record<string, string> = {
  " ": "\0", "2": "\0", "3": ESC, "4": "\x1c", "5": "\x1d", "6": "\x1e", "7": "\x1f", "/": "\x1f", "-": "\x1f",
  "8": "\x7f", "?": "\x7f",
};

export function isCharacter(key: string): boolean {
  return [...key].length === 1;
}

function withControl(character: string): string {
  const letter = /^[@-_a-z]$/.test(character) ? String.fromCharCode(character.charCodeAt(0) & 0x1f) : character;
  return CONTROL_ALIASES[character] ?? letter;
}

function plainKey({ key, ctrl, shift }: Chord): string | undefined {
  if (isCharacter(key)) return ctrl ? withControl(key) : key;
  return { Enter: "\r", Escape: ESC, Tab: shift ? `${ESC}[Z` : "\t", Backspace: ctrl ? "\b" : "\x7f" }[key];
}

/** Undefined for a key that sends nothing. `applicationCursor` is the mode that `ESC[?1h` sets. */
export function encodeKey(chord: Chord, applicationCursor: boolean): string | undefined {
  const modifiers = 1 + (chord.shift ? 1 : 0) + (chord.alt ? 2 : 0) + (chord.ctrl ? 4 : 0);
  const letter = CURSOR_KEYS[chord.key] ?? FIRST_FUNCTION_KEYS[chord.key];
  if (letter && modifiers > 1) return `${ESC}[1;${modifiers}${letter}`;
  if (letter) return `${ESC}${applicationCursor || chord.key in FIRST_FUNCTION_KEYS ? "O" : "["}${letter}`;
  const number = TILDE_KEYS[chord.key];
  if (number) return `${ESC}[${number}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  const plain = plainKey(chord);
  return plain !== undefined && chord.alt ? ESC + plain : plain;
}

/** Pasted text loses its control characters, so that it cannot end the bracket and run what follows. */
export function encodePaste(text: string, bracketed: boolean): string {
  const safe = text.replace(/\r?\n/g, "\r").replace(/[^\P{Cc}\t\r]/gu, "");
  return bracketed ? `${ESC}[200~${safe}${ESC}[201~` : safe;
}

// biome-ignore format: a table
const STRAIGHT: Record<string, string> = {
  "“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "—": "--", "–": "-", "…": "...", "\u00a0": " ",
};

/** Undoes a keyboard's smart punctuation, which no shell understands. */
export function straighten(text: string): string {
  return text.replace(/[“”„‘’—–…\u00a0]/g, (mark) => STRAIGHT[mark] ?? mark);
}

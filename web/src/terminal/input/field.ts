/**
 * Turns what a keyboard does to a hidden text field into keystrokes. Phone keyboards rarely report keys: they compose,
 * correct and dictate by rewriting the field. So each change is sent as the erasures and characters that make it.
 */
import { touchScreen } from "../../core/viewport";
import { type Chord, isCharacter, straighten } from "./keys";

/** An empty field reports no Backspace, so it always holds this. */
const PADDING = " ";
/** Scripts whose composed text is only a draft of the characters meant. */
const CONVERTED_SCRIPTS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Bopomofo}]/u;
const IME_KEY_CODE = 229;
const APPLE = /Mac|iP/.test(navigator.platform);

export interface Typist {
  /** Returns whether the key meant something. */
  press(chord: Chord): boolean;
  type(erasures: number, text: string): void;
  paste(text: string): void;
  /** Shows text that is not yet final; empty when there is none. */
  compose(text: string): void;
  /** Returns whether the app took the key for itself. */
  shortcut(event: KeyboardEvent): boolean;
}

function graphemes(text: string): string[] {
  return Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment);
}

/** The erasures and the text that turn `before` into `after` at a prompt. */
function difference(before: string, after: string): [erasures: number, text: string] {
  if (after.startsWith(before)) return [0, after.slice(before.length)];
  const [old, next] = [graphemes(before), graphemes(after)];
  let same = 0;
  while (same < old.length && old[same] === next[same]) same++;
  return [old.length - same, next.slice(same).join("")];
}

/** Goes by `key` and not `keyCode`, which iOS gets wrong for Ctrl-C. Null leaves the key to the field. */
function chordOf(event: KeyboardEvent): Chord | null {
  const { ctrlKey: ctrl, altKey: alt, shiftKey: shift } = event;
  const key = event.key.replace(/^UIKeyInput(\w+)Arrow$/, "Arrow$1").replace("UIKeyInput", "");
  const pastes = shift && (key === "Insert" || (ctrl && key.toLowerCase() === "v"));
  if (event.metaKey || pastes) return null;
  // The field must see these, or a phone's own suggestions and key repeat go wrong.
  if (touchScreen && !ctrl && !alt && (isCharacter(key) || key === "Backspace")) return null;
  if (!isCharacter(key)) return { key, ctrl, alt, shift };
  if (event.getModifierState("AltGraph") || (APPLE && alt && !ctrl)) return { key };
  // In a Cyrillic or Greek layout, Ctrl and the key where C would be is still Ctrl-C.
  const latin = ctrl && key > "~" && /^Key([A-Z])$/.exec(event.code)?.[1];
  return { key: latin || (ctrl || alt ? key : straighten(key)), ctrl, alt };
}

export class InputField {
  /** The field's text as the terminal has had it. */
  private sent = PADDING;
  private holding = false;

  constructor(
    private readonly field: HTMLTextAreaElement,
    private readonly typist: Typist,
    signal: AbortSignal,
  ) {
    field.addEventListener("keydown", (event) => this.keyDown(event), { signal });
    field.addEventListener("beforeinput", (event) => this.beforeInput(event), { signal });
    field.addEventListener("input", (event) => this.changed(event as InputEvent), { signal });
    field.addEventListener("compositionend", () => this.holding && this.sendChange(), { signal });
    field.addEventListener("paste", (event) => this.pasted(event), { signal });
    field.addEventListener("focus", () => this.clear(), { signal });
    this.clear();
  }

  /** Call after any other input: the field's text no longer ends where the terminal's cursor is. */
  clear(): void {
    this.sent = PADDING;
    if (this.holding) this.typist.compose("");
    this.holding = false;
    if (this.field.value === PADDING && this.field.selectionStart === PADDING.length) return;
    this.field.value = PADDING;
    // Safari moves the focus to a field whose selection is set.
    if (document.activeElement === this.field) this.field.setSelectionRange(PADDING.length, PADDING.length);
  }

  private keyDown(event: KeyboardEvent): void {
    if (event.keyCode === IME_KEY_CODE || (event.isComposing && this.holding)) return;
    const chord = chordOf(event);
    if (this.typist.shortcut(event) || (chord && this.typist.press(chord))) event.preventDefault();
  }

  private beforeInput(event: InputEvent): void {
    // A shake, or Cmd-Z, would retype old text.
    if (event.inputType.startsWith("history")) event.preventDefault();
    if (this.holding) return;
    const { value, selectionStart, selectionEnd } = this.field;
    this.sent = value;
    if (event.inputType === "insertText" && selectionStart === selectionEnd && selectionEnd < value.length) {
      // The keyboard moved its caret into older text, which the terminal's cursor did not follow.
      event.preventDefault();
      this.clear();
      this.typist.type(0, straighten(event.data ?? ""));
    }
  }

  private changed(event: InputEvent): void {
    if (event.isComposing && (!touchScreen || CONVERTED_SCRIPTS.test(event.data ?? ""))) {
      this.holding = true;
      this.typist.compose(event.data ?? "");
    } else if (event.inputType === "insertFromPaste" || event.inputType === "insertFromDrop") {
      this.typist.paste(difference(this.sent, this.field.value)[1]);
    } else {
      this.sendChange();
    }
  }

  private sendChange(): void {
    const [erasures, text] = difference(straighten(this.sent), straighten(this.field.value));
    this.sent = this.field.value;
    if (this.holding) this.typist.compose("");
    this.holding = false;
    // Several lines at once come from the keyboard's own clipboard, and must not run one by one.
    if (/\n./s.test(text)) this.typist.paste(text);
    else if (erasures || text) this.typist.type(erasures, text.replace("\n", "\r"));
    if (text.includes("\n") || !this.field.value) this.clear();
  }

  private pasted(event: ClipboardEvent): void {
    event.preventDefault();
    this.typist.paste(event.clipboardData?.getData("text/plain") ?? "");
  }
}

/** Everything that the user types into a terminal: keys, sticky modifiers, pastes and composed messages. */
import { signal } from "@preact/signals";
import type { Display } from "../screen/display";
import { InputField, type Typist } from "./field";
import { type Chord, encodeKey, encodePaste } from "./keys";

/** Some programs take an Enter that comes within 100 ms of a paste to be part of it. */
const ENTER_AFTER_PASTE_MS = 250;

interface Line extends Pick<Typist, "compose" | "shortcut"> {
  send(text: string): void;
  /** Resolves to whether everything sent so far reached the terminal. If not, `following` is withheld too. */
  delivered(following: string): Promise<boolean>;
  /** Puts back in the composer what can no longer be sent. */
  keep(text: string): void;
}

export class Keyboard implements Typist {
  /** Modifiers that the key bar has armed for the next key. */
  readonly armed = signal({ ctrl: false, alt: false });
  private readonly field: InputField;
  /** Settles when each composed message has had its Enter, or was withheld. */
  submissions = Promise.resolve();
  private readonly waiting: string[] = [];

  constructor(
    element: HTMLTextAreaElement,
    private readonly display: Display,
    private readonly line: Line,
    signal: AbortSignal,
  ) {
    this.field = new InputField(element, this, signal);
  }

  toggle(modifier: "ctrl" | "alt"): void {
    this.armed.value = { ...this.armed.value, [modifier]: !this.armed.value[modifier] };
  }

  press(chord: Chord): boolean {
    const { ctrl, alt } = this.armed.value;
    const modified = { ...chord, ctrl: chord.ctrl || ctrl, alt: chord.alt || alt };
    const bytes = encodeKey(modified, this.display.current.modes.applicationCursorKeysMode);
    if (bytes === undefined) return false;
    if (ctrl || alt) this.armed.value = { ctrl: false, alt: false };
    this.insert(bytes);
    return true;
  }

  type(erasures: number, text: string): void {
    const keys = "\x7f".repeat(erasures) + text;
    const { ctrl, alt } = this.armed.value;
    if (ctrl || alt) {
      const [first = "", ...rest] = keys;
      this.press({ key: first === "\x7f" ? "Backspace" : first });
      if (rest.length) this.line.send(rest.join(""));
    } else {
      this.line.send(keys);
    }
  }

  /** Sends text as if typed, exactly as it is. */
  insert(text: string): void {
    this.field.clear();
    this.line.send(text);
  }

  paste(text: string): void {
    if (text) this.insert(encodePaste(text, this.display.current.modes.bracketedPasteMode));
  }

  /** Pastes `text` and then presses Enter, late enough that the program sees two things even on a stalling path. */
  submit(text: string): void {
    this.waiting.push(text);
    this.submissions = this.submissions.then(() => this.submitNext());
  }

  private async submitNext(): Promise<void> {
    const text = this.waiting.shift();
    if (text === undefined) return;
    if (text) {
      this.paste(text);
      if (!(await this.line.delivered("\r"))) return this.line.keep(this.waiting.splice(0).join("\n").trim());
      await new Promise((resolve) => setTimeout(resolve, ENTER_AFTER_PASTE_MS));
    }
    this.insert("\r");
  }

  compose(text: string): void {
    this.line.compose(text);
  }

  shortcut(event: KeyboardEvent): boolean {
    return this.line.shortcut(event);
  }
}

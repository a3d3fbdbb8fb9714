/** Input that the machine has not acknowledged, and the rules for sending it again. It does no I/O. */
import { INPUT_WINDOW_BYTES, inputFrame, MAX_INPUT_FRAME_BYTES } from "./protocol";

/** Input that has waited longer than this would surprise its author by running. */
const LONG_OUTAGE_MS = 30_000;

/** Input that was given up. */
export interface Withdrawn {
  input: Uint8Array;
  /** The sequence number of its first byte. */
  seq: number;
  /** How many of its bytes the terminal has; null if some went out and the terminal has not said. */
  arrived: number | null;
}

export class InputLog {
  /** The terminal that the kept input is meant for; null before any has been seen. */
  private incarnation: number | null = null;
  private kept = new Uint8Array(0);
  private acknowledged = 0;
  private sent = 0;
  private waitingSince = 0;

  constructor(private readonly now: () => number) {}

  /** The sequence number after the last byte. */
  get end(): number {
    return this.acknowledged + this.kept.length;
  }

  get empty(): boolean {
    return this.kept.length === 0;
  }

  get stale(): boolean {
    return !this.empty && this.now() - this.waitingSince > LONG_OUTAGE_MS;
  }

  append(data: Uint8Array): void {
    if (this.empty) this.waitingSince = this.now();
    const joined = new Uint8Array(this.kept.length + data.length);
    joined.set(this.kept);
    joined.set(data, this.kept.length);
    this.kept = joined;
  }

  acknowledge(seq: number): void {
    const count = Math.min(seq - this.acknowledged, this.kept.length);
    if (count <= 0) return;
    this.kept = this.kept.subarray(count);
    this.acknowledged += count;
    this.sent = Math.max(this.sent, this.acknowledged);
    this.waitingSince = this.now();
  }

  /** The terminal has acknowledged all that it will ever get. */
  settle(): void {
    this.sent = this.acknowledged;
  }

  /** A saved screen is showing, so what is typed over it is meant for its terminal. */
  sawSaved(incarnation: number): void {
    if (this.empty) this.incarnation ??= incarnation;
  }

  /** Starts over on a terminal that has this viewer's first `seq` bytes. Returns the input that must not run. */
  attach(incarnation: number, seq: number): Withdrawn | null {
    const stale = this.stale;
    const same = this.incarnation === incarnation;
    const withheld = stale || (!same && this.incarnation !== null) ? this.withdraw() : null;
    if (same && withheld) withheld.arrived = Math.max(0, seq - withheld.seq);
    else if (same) this.acknowledge(seq);
    this.incarnation = incarnation;
    this.acknowledged = this.sent = seq;
    return withheld;
  }

  /** Gives up on the kept input, and returns it. */
  withdraw(): Withdrawn {
    const withdrawn = { input: this.kept, seq: this.acknowledged, arrived: this.sent > this.acknowledged ? null : 0 };
    this.kept = new Uint8Array(0);
    this.sent = this.acknowledged;
    return withdrawn;
  }

  /** The frames that the window allows now. The caller must be attached, and must send them all. */
  *frames(): Generator<Uint8Array<ArrayBuffer>> {
    const limit = Math.min(this.end, this.acknowledged + INPUT_WINDOW_BYTES);
    while (this.incarnation !== null && this.sent < limit) {
      const start = this.sent - this.acknowledged;
      const data = this.kept.subarray(start, start + Math.min(MAX_INPUT_FRAME_BYTES, limit - this.sent));
      yield inputFrame(this.incarnation, this.sent, data);
      this.sent += data.length;
    }
  }
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches what special keys send
const KEY_SEQUENCES = /\x1b(\[[0-?]*[@-~]|O.)/g;

/** The text that withheld keystrokes would have typed, for the user to look over. */
export function textOf(input: Uint8Array): string {
  const typed: string[] = [];
  for (const character of new TextDecoder().decode(input).replace(KEY_SEQUENCES, "")) {
    if (character === "\x7f") typed.pop();
    else if (character === "\r") typed.push("\n");
    else if (character >= " " || character === "\n" || character === "\t") typed.push(character);
  }
  return typed.join("").trimEnd();
}

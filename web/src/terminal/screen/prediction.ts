/** Decides which typed characters to show before their echo comes back. It does no I/O and draws nothing. */
import type { EchoMode } from "../wire/protocol";

/** On a faster path than this, a prediction would only flicker. */
const SLOW_ECHO_MS = 40;
const MOST_PENDING = 256;
/** Characters known to take one cell. */
const NARROW = /^[ -~\u00a1-\u00ac\u00ae-\u024f\u0391-\u03c9\u0400-\u045f]$/;
const ERASE = "\x7f";

/** The screen as one run of cells: a position is `line * cols + col`. */
interface Truth {
  cursor(): number;
  characterAt(position: number): string;
}

interface Guess {
  key: string;
  seq: number;
  typedAt: number;
}

export class Predictor {
  private mode: EchoMode = "hidden";
  private pending: Guess[] = [];
  /** Where the cursor is once every key before `pending` has been echoed. */
  private anchor = 0;
  /** How many of the characters before the cursor were typed in this run, and so can be erased. */
  private erasable = 0;
  /** Whether the program has echoed a character since the last Enter or control key. */
  private trusted = false;
  private echoMs = 0;

  constructor(
    private readonly truth: Truth,
    private readonly now: () => number,
  ) {}

  /** `text` was sent, and its last byte has the number `seq`. */
  typed(text: string, seq: number): void {
    const keys = [...text.slice(0, MOST_PENDING + 1)];
    if (!this.pending.length && this.anchor !== this.truth.cursor()) this.forget();
    for (const key of keys) {
      const predictable = key === ERASE ? this.erasable > 0 : NARROW.test(key);
      if (!predictable || this.pending.length >= MOST_PENDING) {
        this.forget();
        return;
      }
      this.erasable += key === ERASE ? -1 : 1;
      this.pending.push({ key, seq, typedAt: this.now() });
    }
  }

  /** Output has been drawn: drops the guesses that it bears out. */
  compare(): void {
    const cursor = this.truth.cursor();
    const ends = this.ends();
    const last = this.pending.findLastIndex(
      ({ key }, index) => ends[index] === cursor && (key === ERASE || this.truth.characterAt(cursor - 1) === key),
    );
    const guess = this.pending[last];
    if (!guess) return;
    this.pending = this.pending.slice(last + 1);
    this.anchor = cursor;
    // A password prompt that shows stars would bear out a star.
    if (guess.key === ERASE || guess.key === "*") return;
    this.trusted = true;
    const took = this.now() - guess.typedAt;
    this.echoMs = this.echoMs ? 0.8 * this.echoMs + 0.2 * took : took;
  }

  /** The program has had the first `seq` bytes, and its answer to them is on the screen. */
  hinted(mode: EchoMode, seq: number): void {
    this.compare();
    const unanswered = this.pending.filter((guess) => guess.seq > seq);
    if (mode === "hidden" || unanswered.length < this.pending.length) this.trusted = false;
    this.mode = mode;
    this.pending = unanswered;
    if (!this.trusted) this.anchor = this.truth.cursor();
  }

  forget(): void {
    this.pending = [];
    this.trusted = false;
    this.erasable = 0;
    this.anchor = this.truth.cursor();
  }

  /** What to draw over the screen: characters by position, and where the cursor will be. */
  shown(): { cells: Map<number, string>; cursor: number } | null {
    if (!this.pending.length || !this.trusted || this.mode === "hidden" || this.echoMs < SLOW_ECHO_MS) return null;
    const cells = new Map<number, string>();
    let cursor = this.anchor;
    for (const { key } of this.pending) {
      if (key === ERASE) cells.set(--cursor, " ");
      else cells.set(cursor++, key);
    }
    return { cells, cursor };
  }

  /** Where the cursor should be after each pending key. */
  private ends(): number[] {
    let position = this.anchor;
    return this.pending.map(({ key }) => (key === ERASE ? --position : ++position));
  }
}

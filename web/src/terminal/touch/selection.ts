/** Selecting text with a finger: a long press takes a word, and dragging or the handles extend it. */
import { signal } from "@preact/signals";
import type { Display } from "../screen/display";
import type { Cell } from "../screen/links";

/** Hyphens, dots and slashes are left out, so that a path, a flag or an id is one word. */
const WORD_BREAK = /^[\s"'`()[\]{}<>|,;│]?$/;

export class Selection {
  /** The first and last cell while the menu shows; the two are equal and nothing is selected on a blank. */
  readonly range = signal<{ start: Cell; end: Cell } | null>(null);
  /** The part that stays put while a finger drags, as positions in the run of all cells. */
  private fixed: [number, number] = [0, 0];

  constructor(private readonly display: Display) {}

  get text(): string {
    return this.display.current.getSelection();
  }

  selectWord(cell: Cell): void {
    let [first, last] = [this.positionOf(cell), this.positionOf(cell)];
    if (!this.inWord(first)) {
      this.display.current.clearSelection();
      this.fixed = [first, last];
      this.showMenuAt(cell);
      return;
    }
    while (this.joined(first) && this.inWord(first - 1)) first--;
    while (this.joined(last + 1) && this.inWord(last + 1)) last++;
    this.fixed = [first, last];
    this.select(first, last);
  }

  selectAll(): void {
    const { buffer, cols } = this.display.current;
    let line = buffer.active.length - 1;
    while (line > 0 && !buffer.active.getLine(line)?.translateToString(true)) line--;
    this.select(0, (line + 1) * cols - 1);
  }

  /** Shows the menu for what a mouse selected. */
  showMenuAt(cell: Cell): void {
    this.range.value = { start: cell, end: cell };
  }

  /** A handle was taken hold of, so the other end stays put. */
  grab(handle: "start" | "end"): void {
    const other = this.range.value?.[handle === "start" ? "end" : "start"];
    if (other) this.fixed = [this.positionOf(other), this.positionOf(other)];
  }

  extendTo(cell: Cell): void {
    const position = this.positionOf(cell);
    this.select(Math.min(this.fixed[0], position), Math.max(this.fixed[1], position));
  }

  clear(): void {
    this.range.value = null;
    if (this.display.current.hasSelection()) this.display.current.clearSelection();
  }

  private select(first: number, last: number): void {
    const start = this.cellOf(first);
    this.display.current.select(start.col, start.line, last - first + 1);
    this.range.value = { start, end: this.cellOf(last) };
  }

  private positionOf({ col, line }: Cell): number {
    return line * this.display.current.cols + col;
  }

  private cellOf(position: number): Cell {
    const { cols } = this.display.current;
    return { col: position % cols, line: Math.floor(position / cols) };
  }

  /** Whether a position continues the text before it, on the same line or by wrapping. */
  private joined(position: number): boolean {
    const { col, line } = this.cellOf(position);
    return col > 0 || (line > 0 && !!this.display.current.buffer.active.getLine(line)?.isWrapped);
  }

  private inWord(position: number): boolean {
    const { col, line } = this.cellOf(position);
    const cell = this.display.current.buffer.active.getLine(line)?.getCell(col);
    // The second half of a wide character is an empty cell of no width.
    return !!cell && (cell.getWidth() === 0 || !WORD_BREAK.test(cell.getChars()));
  }
}

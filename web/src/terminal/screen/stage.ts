/**
 * Places a terminal in the room that it has. The keyboard never resizes a shell, and another viewer may make a
 * terminal larger than this screen, so the stage is a window that follows the cursor and can be dragged.
 */
import { signal } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import { MAX_COLS, MAX_ROWS, type Size } from "../wire/protocol";
import type { Display } from "./display";
import type { Cell } from "./links";

export interface Point {
  x: number;
  y: number;
}

const FEWEST_CELLS = 2;

const clamp = (value: number, least: number, most: number) => Math.max(least, Math.min(most, value));

export class Stage {
  /** Counts changes to where cells are drawn, for what is drawn over them. */
  readonly moved = signal(0);
  /** The size of one cell, in pixels. */
  cell = { width: 8, height: 16 };
  private pan: Point = { x: 0, y: 0 };
  private following = true;
  private room = { width: 0, height: 0 };
  private readonly restingHeights = new Map<number, number>();

  constructor(
    private readonly frame: HTMLElement,
    private readonly content: HTMLElement,
    private readonly display: Display,
  ) {}

  private get terminal(): Terminal {
    return this.display.current;
  }

  /** Reads the layout again. `covered` says that a keyboard or a panel has borrowed some of the room. */
  measure(covered: boolean): void {
    const { width, height } = this.frame.getBoundingClientRect();
    const screen = this.terminal.element?.querySelector<HTMLElement>(".xterm-screen");
    if (!width || !screen?.offsetHeight) return;
    this.room = { width, height };
    if (!covered || !this.restingHeights.has(width)) this.restingHeights.set(width, height);
    this.cell = { width: screen.offsetWidth / this.terminal.cols, height: screen.offsetHeight / this.terminal.rows };
    this.content.style.setProperty("--cell-width", `${this.cell.width}px`);
    this.content.style.setProperty("--cell-height", `${this.cell.height}px`);
    this.content.style.fontSize = `${this.terminal.options.fontSize}px`;
    this.place();
    this.moved.value++;
  }

  /** The size that fills this screen with the keyboard down. */
  get wanted(): Size {
    return this.sizeFor(this.restingHeights.get(this.room.width) ?? 0);
  }

  /** The size that fills the room that is left now. A full-screen program needs all its rows in view. */
  get visible(): Size {
    return this.sizeFor(this.room.height);
  }

  private sizeFor(height: number): Size {
    const cols = Math.floor(this.room.width / this.cell.width);
    const rows = Math.floor(height / this.cell.height);
    return { cols: clamp(cols, FEWEST_CELLS, MAX_COLS), rows: clamp(rows, FEWEST_CELLS, MAX_ROWS) };
  }

  get cursorLow(): boolean {
    return this.terminal.buffer.active.cursorY * this.cell.height - this.pan.y > this.room.height / 2;
  }

  /** Goes back to showing the cursor. */
  follow(): void {
    this.following = true;
    this.terminal.scrollToBottom();
    this.place();
  }

  /** Moves the window by up to this many pixels, and returns the vertical distance that it had no room for. */
  drag(by: Point): number {
    const before = this.pan;
    this.moveTo({ x: before.x + by.x, y: before.y + by.y });
    if (this.pan.x !== before.x || this.pan.y !== before.y)
      this.following = this.pan.y === this.slack.y && !this.slack.x;
    return by.y - (this.pan.y - before.y);
  }

  /** Brings a cell of the visible lines into the window. */
  reveal({ col, line }: Cell): void {
    const { x, y } = this.pointOf({ col, line });
    this.following = false;
    this.moveTo({ x: x - this.room.width / 2, y: y - this.room.height / 2 });
  }

  /** Keeps the cursor in the window, and below it as much of what is written there as fits. */
  place(): void {
    if (!this.following) {
      this.moveTo(this.pan);
      return;
    }
    const { cursorX, cursorY } = this.terminal.buffer.active;
    const bottom = this.slack.y ? (this.lastUsedRow() + 1) * this.cell.height : 0;
    this.moveTo({
      x: (cursorX + 2) * this.cell.width - this.room.width,
      y: Math.min(bottom - this.room.height, cursorY * this.cell.height),
    });
  }

  /** The cell under a point of the page. */
  cellAt(point: Point): Cell {
    const origin = this.content.getBoundingClientRect();
    const col = clamp(Math.floor((point.x - origin.x) / this.cell.width), 0, this.terminal.cols - 1);
    const row = clamp(Math.floor((point.y - origin.y) / this.cell.height), 0, this.terminal.rows - 1);
    return { col, line: this.terminal.buffer.active.viewportY + row };
  }

  /** A cell's top left corner, from the terminal's own. */
  pointOf({ col, line }: Cell): Point {
    return { x: col * this.cell.width, y: (line - this.terminal.buffer.active.viewportY) * this.cell.height };
  }

  /** A cell's top left corner, from the window's. */
  framePointOf(cell: Cell): Point {
    const { x, y } = this.pointOf(cell);
    return { x: x - this.pan.x, y: y - this.pan.y };
  }

  /** How far the terminal overhangs the window. */
  private get slack(): Point {
    const beyond = (pixels: number) => (pixels < 1 ? 0 : Math.ceil(pixels));
    return {
      x: beyond(this.terminal.cols * this.cell.width - this.room.width),
      y: beyond(this.terminal.rows * this.cell.height - this.room.height),
    };
  }

  private lastUsedRow(): number {
    const buffer = this.terminal.buffer.active;
    let row = this.terminal.rows - 1;
    while (
      row > buffer.cursorY &&
      !buffer
        .getLine(buffer.baseY + row)
        ?.translateToString(true)
        .trim()
    )
      row--;
    return row;
  }

  private moveTo({ x, y }: Point): void {
    const pan = { x: clamp(x, 0, this.slack.x), y: clamp(y, 0, this.slack.y) };
    if (pan.x === this.pan.x && pan.y === this.pan.y) return;
    this.pan = pan;
    this.content.style.translate = `${-Math.round(pan.x)}px ${-Math.round(pan.y)}px`;
    this.moved.value++;
  }
}

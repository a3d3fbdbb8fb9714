/** Draws predicted characters, and text still being composed, over the terminal. The emulator never holds them. */
import type { EchoMode } from "../wire/protocol";
import type { Display } from "./display";
import { Predictor } from "./prediction";
import type { Stage } from "./stage";

export class LocalEcho {
  private readonly predictor = new Predictor(
    { cursor: () => this.cursor(), characterAt: (position) => this.characterAt(position) },
    () => performance.now(),
  );
  private composing = "";

  constructor(
    private readonly layer: HTMLElement,
    private readonly display: Display,
    private readonly stage: Stage,
  ) {}

  typed(text: string, seq: number): void {
    this.predictor.typed(text, seq);
    this.draw();
  }

  hinted(mode: EchoMode, seq: number): void {
    this.display.afterWrites(() => {
      this.predictor.hinted(mode, seq);
      // The emulator paints on the next frame; drawing sooner would take a guess away before its echo shows.
      requestAnimationFrame(() => this.draw());
    });
  }

  /** The emulator has painted. */
  rendered(): void {
    this.predictor.compare();
    this.draw();
  }

  compose(text: string): void {
    this.composing = text;
    this.draw();
  }

  forget(): void {
    this.predictor.forget();
    this.draw();
  }

  private cursor(): number {
    const { baseY, cursorY, cursorX } = this.display.current.buffer.active;
    return (baseY + cursorY) * this.display.current.cols + cursorX;
  }

  private characterAt(position: number): string {
    const { buffer, cols } = this.display.current;
    return (
      buffer.active
        .getLine(Math.floor(position / cols))
        ?.getCell(position % cols)
        ?.getChars() ?? ""
    );
  }

  private draw(): void {
    const guess = this.predictor.shown();
    const marks = [...(guess?.cells ?? [])].map(([position, text]) => this.mark("term-guess", position, text));
    if (guess) marks.push(this.mark("term-guess-cursor", guess.cursor, ""));
    if (this.composing) marks.push(this.mark("term-composing", guess?.cursor ?? this.cursor(), this.composing));
    if (marks.length || this.layer.firstChild) this.layer.replaceChildren(...marks);
  }

  private mark(kind: string, position: number, text: string): HTMLElement {
    const { cols } = this.display.current;
    const { x, y } = this.stage.pointOf({ col: position % cols, line: Math.floor(position / cols) });
    const mark = document.createElement("span");
    mark.className = kind;
    mark.textContent = text;
    mark.style.translate = `${x}px ${y}px`;
    return mark;
  }
}

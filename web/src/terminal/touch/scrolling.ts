/** Turns a drag into movement of the window, of the history, or of a full-screen program. */
import type { Display } from "../screen/display";
import type { Point, Stage } from "../screen/stage";

/** Programs move about three lines for each notch of a wheel. */
const LINES_PER_NOTCH = 3;

export class Scroller {
  /** Pixels dragged that do not yet make a whole step. */
  private carried = 0;

  constructor(
    private readonly display: Display,
    private readonly stage: Stage,
  ) {}

  /** What the last drag left over must not make this one move a line early. */
  begin(): void {
    this.carried = 0;
  }

  drag(by: Point, at: Point): void {
    const terminal = this.display.current;
    const { viewportY, baseY, type } = terminal.buffer.active;
    // The window is at its top while history shows, and must stay there until the history has scrolled back.
    const inHistory = viewportY < baseY && by.y < 0;
    this.carried += inHistory ? -by.y : this.stage.drag({ x: -by.x, y: -by.y });

    const reportsWheel = !["none", "x10"].includes(terminal.modes.mouseTrackingMode);
    const step = this.stage.cell.height * (reportsWheel ? LINES_PER_NOTCH : 1);
    const steps = Math.trunc(this.carried / step);
    this.carried -= steps * step;
    if (!steps) return;
    if (reportsWheel || type === "alternate") this.turnWheel(steps, at);
    else terminal.scrollLines(steps);
  }

  /** A wheel moves the window over a terminal that is larger than it; past that, the emulator has the event. */
  wheel(event: WheelEvent): void {
    const { viewportY, baseY } = this.display.current.buffer.active;
    if (!event.isTrusted || viewportY < baseY) return;
    if (this.stage.drag({ x: event.deltaX, y: event.deltaY }) === event.deltaY) return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** The emulator knows whether the program wants arrows or a mouse report, and in which encoding. */
  private turnWheel(steps: number, at: Point): void {
    const notch = { deltaY: Math.sign(steps), deltaMode: WheelEvent.DOM_DELTA_LINE, clientX: at.x, clientY: at.y };
    for (let turned = 0; turned < Math.abs(steps); turned++) {
      this.display.current.element?.dispatchEvent(new WheelEvent("wheel", notch));
    }
  }
}

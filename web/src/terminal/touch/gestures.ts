/** Recognises taps, drags, flings, long presses and pinches. Mice are left to the emulator. */
import type { Point } from "../screen/stage";

const SLOP_PX = 8;
const LONG_PRESS_MS = 450;
/** A fling's speed is taken over this much of the drag's end. */
const FLING_SAMPLE_MS = 100;
/** A fling loses 63% of its speed in this time, as lists do on iOS. */
const FLING_DECAY_MS = 325;
const SLOWEST_FLING_PX_PER_MS = 0.05;

interface Gestures {
  tap(at: Point): void;
  beginDrag(): void;
  /** The finger moved by this much, or would have if it had kept going. */
  drag(by: Point, at: Point): void;
  hold(at: Point): void;
  dragHeld(at: Point): void;
  /** Returns what to call with the ratio of the fingers' distance to their first. */
  beginPinch(): (ratio: number) => void;
}

type Sample = Point & { time: number };

type State =
  | { is: "idle" | "holding" | "spent" }
  | { is: "pressing"; start: Sample; stoppedFling: boolean }
  | { is: "dragging"; sideways: boolean; trail: Sample[] }
  | { is: "pinching"; span: number; pinch(ratio: number): void };

const distance = (a: Point, b: Point) => Math.hypot(a.x - b.x, a.y - b.y);

export class Recogniser {
  private state: State = { is: "idle" };
  private readonly fingers = new Map<number, Sample>();
  private holdTimer = 0;
  private flingFrame = 0;

  constructor(
    surface: HTMLElement,
    private readonly gestures: Gestures,
    signal: AbortSignal,
  ) {
    const listen = (type: `pointer${"down" | "move" | "up" | "cancel"}`, handle: (id: number, at: Sample) => void) => {
      const listener = (event: PointerEvent) => {
        if (event.pointerType === "mouse") return;
        // The element under the finger may be redrawn or swapped away in mid-gesture.
        if (type === "pointerdown") surface.setPointerCapture(event.pointerId);
        handle(event.pointerId, { x: event.clientX, y: event.clientY, time: event.timeStamp });
      };
      surface.addEventListener(type, listener, { signal });
    };
    listen("pointerdown", (id, at) => this.down(id, at));
    listen("pointermove", (id, at) => this.move(id, at));
    listen("pointerup", (id, at) => this.up(id, at));
    listen("pointercancel", (id) => this.release(id));
    // Without this the browser also makes mouse events of a touch, moves the focus, and opens its own menu.
    surface.addEventListener("touchstart", (event) => event.preventDefault(), { signal, passive: false });
    signal.addEventListener("abort", () => this.stop());
  }

  /** Ends a fling, and any wait for a long press. */
  stop(): void {
    cancelAnimationFrame(this.flingFrame);
    clearTimeout(this.holdTimer);
    this.flingFrame = 0;
  }

  private get span(): number {
    const [first, second] = this.fingers.values();
    return first && second ? distance(first, second) : 0;
  }

  private down(id: number, at: Sample): void {
    const stoppedFling = this.flingFrame !== 0;
    this.stop();
    this.fingers.set(id, at);
    if (this.fingers.size > 1) {
      this.state = { is: "pinching", span: Math.max(1, this.span), pinch: this.gestures.beginPinch() };
      return;
    }
    this.state = { is: "pressing", start: at, stoppedFling };
    this.holdTimer = setTimeout(() => {
      this.state = { is: "holding" };
      this.gestures.hold(at);
    }, LONG_PRESS_MS);
  }

  private move(id: number, at: Sample): void {
    if (!this.fingers.has(id)) return;
    this.fingers.set(id, at);
    if (this.state.is === "pressing" && distance(this.state.start, at) > SLOP_PX) {
      const { start } = this.state;
      clearTimeout(this.holdTimer);
      this.gestures.beginDrag();
      this.state = { is: "dragging", sideways: Math.abs(at.x - start.x) > Math.abs(at.y - start.y), trail: [start] };
    }
    const state = this.state;
    if (state.is === "pinching") state.pinch(this.span / state.span);
    if (state.is === "holding") this.gestures.dragHeld(at);
    if (state.is === "dragging") {
      const last = state.trail.at(-1) ?? at;
      state.trail = [...state.trail.filter(({ time }) => at.time - time < FLING_SAMPLE_MS), at];
      this.gestures.drag(state.sideways ? { x: at.x - last.x, y: 0 } : { x: 0, y: at.y - last.y }, at);
    }
  }

  private up(id: number, at: Sample): void {
    const state = this.state;
    this.release(id);
    if (state.is === "pressing" && !state.stoppedFling) this.gestures.tap(at);
    if (state.is !== "dragging") return;
    const from = state.trail.find(({ time }) => at.time - time < FLING_SAMPLE_MS);
    if (!from || from.time === at.time) return;
    const speed = (state.sideways ? at.x - from.x : at.y - from.y) / (at.time - from.time);
    this.fling(speed, (pixels) => this.gestures.drag(state.sideways ? { x: pixels, y: 0 } : { x: 0, y: pixels }, at));
  }

  private release(id: number): void {
    clearTimeout(this.holdTimer);
    this.fingers.delete(id);
    this.state = { is: this.fingers.size ? "spent" : "idle" };
  }

  private fling(speed: number, advance: (pixels: number) => void, since = performance.now()): void {
    this.flingFrame = 0;
    if (Math.abs(speed) < SLOWEST_FLING_PX_PER_MS) return;
    this.flingFrame = requestAnimationFrame(() => {
      const now = performance.now();
      const slower = speed * Math.exp((since - now) / FLING_DECAY_MS);
      advance((speed - slower) * FLING_DECAY_MS);
      this.fling(slower, advance, now);
    });
  }
}

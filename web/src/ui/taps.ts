/** Keeps a tap from reaching a control that the person cannot have seen there. */
import { useLayoutEffect } from "preact/hooks";

const SETTLE_MS = 500;
/** How far the second tap of a double tap lands from the first. */
const SLOP_PX = 12;
const AROUND = [
  [0, 0],
  [SLOP_PX, 0],
  [-SLOP_PX, 0],
  [0, SLOP_PX],
  [0, -SLOP_PX],
] as const;

/** With `after`, only against a tap near that one: a finger that has moved on was aimed. */
const held = new WeakMap<Element, { timer: number; after?: MouseEvent }>();

function refuses(control: Element, tap: MouseEvent): boolean {
  const { after } = held.get(control) ?? {};
  return after
    ? Math.hypot(tap.clientX - after.clientX, tap.clientY - after.clientY) <= 3 * SLOP_PX
    : held.has(control);
}

function hold(control: Element, ms: number, after?: MouseEvent): void {
  clearTimeout(held.get(control)?.timer);
  control.setAttribute("aria-disabled", "true");
  const release = () => {
    held.delete(control);
    control.removeAttribute("aria-disabled");
  };
  held.set(control, { timer: window.setTimeout(release, ms), after });
}

function controlAt(target: EventTarget | null): Element | null {
  return target instanceof Element ? target.closest("button, a") : null;
}

/** The controls around a point, each with its words: one that changes its words has become another. */
function controlsAround(x: number, y: number): Map<Element, string> {
  const controls = AROUND.flatMap(([dx, dy]) => controlAt(document.elementFromPoint(x + dx, y + dy)) ?? []);
  return new Map(controls.map((control) => [control, control.ariaLabel ?? control.textContent ?? ""]));
}

const checks = new Set<() => void>();

/** Runs `check` before each frame and each tap, until the returned function is called. */
function keepChecking(check: () => void): () => void {
  let frame = requestAnimationFrame(function again() {
    check();
    frame = requestAnimationFrame(again);
  });
  checks.add(check);
  return () => {
    cancelAnimationFrame(frame);
    checks.delete(check);
  };
}

/** For a moment after each tap, whatever comes to lie under the finger takes no tap. */
export function guardTaps(): void {
  const judge = (event: MouseEvent) => {
    if (!event.detail) return; // A key press names its control, and cannot miss.
    for (const check of checks) check();
    const control = controlAt(event.target);
    if (control && refuses(control, event)) {
      event.preventDefault();
      event.stopPropagation();
      return;
    }
    const before = controlsAround(event.clientX, event.clientY);
    const until = performance.now() + SETTLE_MS;
    const stop = keepChecking(() => {
      for (const [each, words] of controlsAround(event.clientX, event.clientY)) {
        if (before.get(each) !== words && !held.has(each)) hold(each, until - performance.now(), event);
      }
    });
    setTimeout(stop, SETTLE_MS);
  };
  addEventListener("click", judge, { capture: true });
}

/** Where an element lies in the page's layout, however that is scrolled. */
function layoutPlace(element: HTMLElement | null): string {
  return element
    ? `${element.offsetLeft},${element.offsetTop} ${layoutPlace(element.offsetParent as HTMLElement)}`
    : "";
}

/** While `on`, the control takes no tap for a moment after it appears or moves, whatever the cause. */
export function useSettling(ref: { current: HTMLElement | null }, on: boolean): void {
  useLayoutEffect(() => {
    const control = ref.current;
    if (!on || !control) return;
    let place: string | undefined;
    const check = () => {
      const now = layoutPlace(control);
      if (now !== place) hold(control, SETTLE_MS);
      place = now;
    };
    check();
    return keepChecking(check);
  }, [ref, on]);
}

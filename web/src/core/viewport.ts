/** Follows the part of the window that the on-screen keyboard leaves visible. */
import { signal } from "@preact/signals";

/** Browser toolbars come and go too, but none is this tall. */
const SHORTEST_KEYBOARD_PX = 140;

export const keyboardUp = signal(false);

/** Whether the main pointer is a finger. */
export const touchScreen = matchMedia("(pointer: coarse)").matches;

/** Keeps `--visible-height`, `--visible-top` and `keyboardUp` true. Android shrinks the window; iOS covers it. */
export function followViewport(): void {
  const root = document.documentElement;
  const tallestAtWidth = new Map<number, number>();
  const update = () => {
    const zoomed = (visualViewport?.scale ?? 1) > 1.01;
    const visible = visualViewport && !zoomed ? visualViewport : { height: root.clientHeight, offsetTop: 0 };
    const tallest = Math.max(tallestAtWidth.get(root.clientWidth) ?? 0, root.clientHeight);
    tallestAtWidth.set(root.clientWidth, tallest);
    keyboardUp.value = touchScreen && tallest - visible.height >= SHORTEST_KEYBOARD_PX;
    root.classList.toggle("keyboard-up", keyboardUp.value);
    root.style.setProperty("--visible-height", `${visible.height}px`);
    root.style.setProperty("--visible-top", `${visible.offsetTop}px`);
  };
  addEventListener("resize", update);
  visualViewport?.addEventListener("resize", update);
  visualViewport?.addEventListener("scroll", update);
  update();
}

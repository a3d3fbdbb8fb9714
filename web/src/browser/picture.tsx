/** The page's picture, which turns taps, swipes, the wheel and keys into input. */
import { useRef } from "preact/hooks";
import type { Send } from "./live";

const TAP_SLACK_PX = 8;
const SCROLL_EVERY_MS = 80;
/** Tab is left out, so that a keyboard can leave the picture. */
const NAMED_KEY = /^(Enter|Escape|Backspace|Delete|Home|End|Page(Up|Down)|Arrow\w+)$/;

interface PictureProps {
  source: string;
  /** Absent while the user only watches. */
  send?: Send;
  /** A finger drags, as a mouse does, instead of scrolling. */
  dragging: boolean;
}

export function Picture({ source, send, dragging }: PictureProps) {
  const image = useRef<HTMLImageElement>(null);
  const press = useRef<{ first: PointerEvent; last: PointerEvent; moved: boolean } | null>(null);
  const unsent = useRef({ right: 0, down: 0, timer: 0 });

  const fractions = ({ clientX, clientY }: MouseEvent, right = 0, down = 0) => {
    const { left, top, width, height } = image.current?.getBoundingClientRect() ?? new DOMRect(0, 0, 1, 1);
    const within = (value: number, least: number, most: number) => Math.min(most, Math.max(least, value));
    return {
      x: within((clientX - left) / width, 0, 1),
      y: within((clientY - top) / height, 0, 1),
      dx: within(right / width, -10, 10),
      dy: within(down / height, -10, 10),
    };
  };
  const scroll = (at: MouseEvent, right: number, down: number) => {
    unsent.current.right += right;
    unsent.current.down += down;
    unsent.current.timer ||= setTimeout(() => {
      send?.({ type: "scroll", ...fractions(at, unsent.current.right, unsent.current.down) });
      unsent.current = { right: 0, down: 0, timer: 0 };
    }, SCROLL_EVERY_MS);
  };
  const drags = (event: PointerEvent) => dragging || event.pointerType === "mouse";

  const handlers = send && {
    tabIndex: 0,
    onPointerDown(event: PointerEvent) {
      image.current?.setPointerCapture(event.pointerId);
      press.current = { first: event, last: event, moved: false };
    },
    onPointerMove(event: PointerEvent) {
      if (press.current?.first.pointerId !== event.pointerId) return;
      const { first, last } = press.current;
      press.current.moved ||= Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) > TAP_SLACK_PX;
      if (!press.current.moved || drags(event)) return;
      scroll(first, last.clientX - event.clientX, last.clientY - event.clientY);
      press.current.last = event;
    },
    onPointerUp(event: PointerEvent) {
      if (press.current?.first.pointerId !== event.pointerId) return;
      const { first, moved } = press.current;
      const stroke = fractions(first, event.clientX - first.clientX, event.clientY - first.clientY);
      press.current = null;
      if (!moved) send({ type: "click", x: stroke.x, y: stroke.y });
      else if (drags(event)) send({ type: "drag", ...stroke });
    },
    onWheel: (event: WheelEvent) => scroll(event, event.deltaX, event.deltaY),
    onKeyDown(event: KeyboardEvent) {
      if (event.metaKey || (event.ctrlKey && !event.altKey)) return;
      if (NAMED_KEY.test(event.key)) send({ type: "key", key: event.key });
      else if ([...event.key].length === 1) send({ type: "text", text: event.key });
      else return;
      event.preventDefault();
    },
  };
  return (
    <img
      ref={image}
      class={send ? "browser-picture browser-picture-live" : "browser-picture"}
      src={source}
      alt="The page in the browser"
      draggable={false}
      {...handlers}
    />
  );
}

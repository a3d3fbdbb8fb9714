/** A scrolling column that stays at its end while it grows, unless the user has scrolled back to read.
 * It stops at the start of anything marked `data-read-first`, until the user has scrolled on from there. */
import { ArrowDown } from "lucide";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { IconButton } from "../ui";

const AT_END_PX = 24;
const ABOVE_UNREAD_PX = 8;
const FAR_FROM_END_PX = 240;

interface ScrollerProps {
  /** Changes when content is put in at the top, which must not move what is being read. */
  start: unknown;
  /** Changes when the view should jump to the end. */
  jump: unknown;
  children: ComponentChildren;
}

export function Scroller({ start, jump, children }: ScrollerProps) {
  const frame = useRef<HTMLDivElement>(null);
  const view = useRef({ following: true, top: 0, height: 0, read: new WeakSet<Element>() }).current;
  const [far, setFar] = useState(false);

  const unread = () =>
    [...(frame.current?.querySelectorAll("[data-read-first]") ?? [])].filter((each) => !view.read.has(each));
  const passUnread = () => unread().map((each) => view.read.add(each)).length > 0;
  const settle = () => {
    const element = frame.current;
    if (!element) return;
    if (view.following) {
      element.scrollTop = element.scrollHeight;
      const start = unread()[0]?.getBoundingClientRect().top ?? Number.POSITIVE_INFINITY;
      element.scrollTop -= Math.max(0, element.getBoundingClientRect().top + ABOVE_UNREAD_PX - start);
    }
    const below = element.scrollHeight - element.scrollTop - element.clientHeight;
    if (below < 1) view.following = true;
    view.top = element.scrollTop;
    view.height = element.scrollHeight;
    setFar(below > FAR_FROM_END_PX);
  };
  const follow = () => {
    if (view.height) passUnread();
    view.following = true;
    settle();
  };
  const onScroll = ({ currentTarget: element }: { currentTarget: HTMLElement }) => {
    const below = element.scrollHeight - element.scrollTop - element.clientHeight;
    if (element.scrollTop > view.top + 1 && passUnread()) view.following = false;
    if (element.scrollTop < view.top && below > 1) view.following = false;
    else if (below < AT_END_PX) view.following = true;
    view.top = element.scrollTop;
    setFar(below > FAR_FROM_END_PX);
  };
  // A fold opens downwards from the finger. Following the end would pull it away.
  const onClickCapture = ({ target }: Event) => {
    if ((target as Element).closest("[aria-expanded=false]")) view.following = false;
  };

  useLayoutEffect(follow, [jump]);
  useLayoutEffect(() => {
    const watcher = new ResizeObserver(settle);
    for (const part of [frame.current, frame.current?.firstElementChild]) if (part) watcher.observe(part);
    return () => watcher.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (frame.current) frame.current.scrollTop = view.top + frame.current.scrollHeight - view.height;
    settle();
  }, [start]);

  return (
    <div class="thread-frame">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
      <div class="thread-scroll" ref={frame} tabIndex={0} onScroll={onScroll} onClickCapture={onClickCapture}>
        <div class="thread">{children}</div>
      </div>
      {far && <IconButton icon={ArrowDown} label="Go to the latest" class="thread-jump" onClick={follow} />}
    </div>
  );
}

/** A list beside a screen, on windows wide enough for both. */
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import "./side-pane.css";

const wide = matchMedia("(min-width: 1100px) and (min-height: 500px)");
export const roomForPane = signal(wide.matches);
wide.addEventListener("change", () => {
  roomForPane.value = wide.matches;
});

/** Put it, and then a `Screen`, in an element of the class `panes`. */
export function SidePane({
  title,
  action,
  children,
}: {
  title: string;
  action?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <nav class="side-pane" aria-label={title}>
      <div class="screen-head">
        <span>{title}</span>
        {action}
      </div>
      <div class="side-pane-body">{children}</div>
    </nav>
  );
}

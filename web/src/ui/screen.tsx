/** The frame of every screen: a header that always shows the connection and the machine, and a body. */
import { ChevronLeft } from "lucide";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Icon } from "./icon";
import { Status } from "./status";

interface ScreenProps {
  title: string;
  /** The place that the back arrow leads to. */
  back?: string;
  /** Icon buttons for the header; two fit on a phone. */
  actions?: ComponentChildren;
  /** Shown in the header instead of the title, which screen readers still get. */
  heading?: ComponentChildren;
  /** The body is a bare flex column that does its own scrolling, instead of a padded, scrolling page. */
  fill?: boolean;
  /** Replaces the machine's status. */
  status?: ComponentChildren;
  children?: ComponentChildren;
}

export function Screen({ title, back, actions, heading, fill, status, children }: ScreenProps) {
  useEffect(() => {
    document.title = `${title} · roost`;
  }, [title]);
  return (
    <div class="screen">
      <header class="screen-head">
        {back && (
          <a class="button button-quiet button-icon screen-back" href={`#${back}`} aria-label="Back">
            <Icon of={ChevronLeft} size={24} />
          </a>
        )}
        <h1 class={heading ? "visually-hidden" : "truncate"}>{title}</h1>
        {heading}
        {status ?? <Status />}
        {actions}
      </header>
      {fill ? (
        <main class="screen-fill">{children}</main>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        <main class="screen-scroll" tabIndex={0}>
          <div class="screen-column">{children}</div>
        </main>
      )}
    </div>
  );
}

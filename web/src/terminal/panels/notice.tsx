/** Says why a terminal is not live, and what to do about it. */
import type { ComponentChildren } from "preact";
import { Button, keepFocus, Spinner } from "../../ui";
import type { Viewer } from "../wire/viewer";

interface NoticeProps {
  busy?: boolean;
  action?: [label: string, run: () => unknown];
  children: ComponentChildren;
}

export function Notice({ busy, action, children }: NoticeProps) {
  return (
    <div class={busy ? "term-notice term-notice-busy" : "term-notice"} role="status">
      {busy && <Spinner />}
      <span>{children}</span>
      {action && (
        <Button kind="quiet" onMouseDown={keepFocus} onClick={action[1]}>
          {action[0]}
        </Button>
      )}
    </div>
  );
}

/** `reopen` starts over with a new viewer; a share link has none. */
export function ViewerNotice({ viewer, reopen }: { viewer: Viewer; reopen?(): unknown }) {
  const state = viewer.state.value;
  const wake = (label: string): NoticeProps["action"] => (reopen ? [label, () => viewer.wake()] : undefined);
  switch (state.is) {
    case "live":
      return null;
    case "connecting":
      return <Notice busy>Connecting…</Notice>;
    case "reconnecting":
      return (
        <Notice busy action={["Try now", () => viewer.retry()]}>
          Reconnecting…
        </Notice>
      );
    case "exited":
      return (
        <Notice action={reopen && ["New shell", reopen]}>
          {state.closed
            ? "This terminal was closed."
            : `The shell ended${state.status ? ` with status ${state.status}` : ""}.`}
        </Notice>
      );
    case "refused":
      return <Notice action={reopen && ["Try again", reopen]}>{state.message}</Notice>;
    case "waiting":
      if (state.machine === "waking") return <Notice busy>{state.reason ?? "Waking the machine…"}</Notice>;
      if (state.machine === "failed")
        return <Notice action={wake("Try again")}>{state.reason ?? "The machine failed."}</Notice>;
      return (
        <Notice action={wake("Wake")}>
          {state.reason ?? `The machine is ${state.machine === "off" ? "off" : "asleep"}.`}
        </Notice>
      );
  }
}

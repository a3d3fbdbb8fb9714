/** Buttons. One whose `onClick` returns a promise shows that it is busy, and reports a failure as a toast. */
import { Copy, type IconNode } from "lucide";
import type { ButtonHTMLAttributes } from "preact";
import { useRef, useState } from "preact/hooks";
import { copyText } from "../core/clipboard";
import { Icon, Spinner } from "./icon";
import { useSettling } from "./taps";
import { toast, toastError } from "./toast";

type Native = Omit<ButtonHTMLAttributes<HTMLButtonElement>, "onClick" | "icon" | "class" | "role">;

interface ButtonProps extends Native {
  kind?: "primary" | "secondary" | "quiet" | "danger";
  icon?: IconNode;
  /** Fills the width of its container. */
  wide?: boolean;
  busy?: boolean;
  /** For a decision: takes no tap just after it appears or moves. Give it a key for what it decides. */
  careful?: boolean;
  class?: string;
  onClick?: (event: MouseEvent) => unknown;
}

/** Wraps an action so that it runs once at a time and its failure is shown. Returns it, and whether it is running. */
export function useAction<A extends unknown[]>(action?: (...args: A) => unknown): [(...args: A) => void, boolean] {
  const [running, setRunning] = useState(false);
  const run = (...args: A) => {
    if (running) return;
    const result = action?.(...args);
    if (!(result instanceof Promise)) return;
    setRunning(true);
    result.catch(toastError).finally(() => setRunning(false));
  };
  return [run, running];
}

/** For `onMouseDown`, where a tap on a button would otherwise take the focus and put the keyboard away. */
export function keepFocus(event: Event): void {
  event.preventDefault();
}

export function Button({ kind = "secondary", icon, wide, busy, careful, onClick, children, ...native }: ButtonProps) {
  const [run, running] = useAction(onClick);
  const element = useRef<HTMLButtonElement>(null);
  useSettling(element, careful ?? kind === "danger");
  const waiting = busy || running;
  const classes = `button button-${kind} ${wide ? "button-wide" : ""} ${native.class ?? ""}`;
  return (
    <button type="button" {...native} ref={element} class={classes} aria-busy={waiting} onClick={run}>
      {waiting ? <Spinner /> : icon && <Icon of={icon} />}
      {children}
    </button>
  );
}

export function IconButton({ label, kind = "quiet", ...rest }: ButtonProps & { icon: IconNode; label: string }) {
  return <Button {...rest} kind={kind} class={`button-icon ${rest.class ?? ""}`} aria-label={label} title={label} />;
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  return <IconButton icon={Copy} label={label} onClick={() => copyText(text).then(() => toast("Copied"))} />;
}

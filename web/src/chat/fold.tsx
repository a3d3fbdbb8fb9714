/** One line that opens to show more, and the output of a program. */
import { ChevronRight, type IconNode } from "lucide";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { plainOutput } from "../core/reveal";
import { Icon } from "../ui";
import "../agent/tools.css";

const TAIL_LINES = 6;
const TAIL_CHARS = 4_000;

interface FoldProps {
  icon: IconNode;
  label: string;
  subject?: string;
  /** It did not happen. */
  struck?: boolean;
  mark?: ComponentChildren;
  /** Shown below the line while it is folded. */
  preview?: ComponentChildren;
  startOpen?: boolean;
  /** Rendered only while open. */
  children: ComponentChildren;
}

export function Fold({ icon, label, subject, struck, mark, preview, startOpen = false, children }: FoldProps) {
  const [open, setOpen] = useState(startOpen);
  return (
    <div class={struck ? "fold fold-struck" : "fold"}>
      <button type="button" class="fold-line" aria-expanded={open} onClick={() => setOpen(!open)}>
        <Icon of={icon} size={16} />
        {label && <span class="fold-label">{label}</span>}
        <span class="fold-subject truncate">{subject}</span>
        {mark}
        <Icon of={ChevronRight} size={14} />
      </button>
      {(open || preview) && <div class="fold-body">{open ? children : preview}</div>}
    </div>
  );
}

/** While `live`, it follows its own end unless the user has scrolled away from it. */
export function Output({ text, live }: { text: string; live?: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  const shown = box.current;
  const atEnd = !shown || shown.scrollHeight - shown.scrollTop - shown.clientHeight < 8;
  useLayoutEffect(() => {
    if (live && atEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  if (!text.trim()) return null;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
    <pre class="tool-output" ref={box} tabIndex={0}>
      {plainOutput(text)}
    </pre>
  );
}

export function OutputTail({ text }: { text: string }) {
  return <pre class="tool-tail">{plainOutput(text.slice(-TAIL_CHARS)).split("\n").slice(-TAIL_LINES).join("\n")}</pre>;
}

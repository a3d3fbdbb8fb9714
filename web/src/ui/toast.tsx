/** Short messages that appear over the app and leave by themselves. */
import { signal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../core/api";
import { Prose } from "./prose";

const BRIEF_MS = 2_500;
const LONG_MS = 8_000;
const MOST_SHOWN = 3;

interface ToastOptions {
  tone?: "plain" | "danger";
  action?: { label: string; run(): unknown };
  /** A toast replaces an earlier one with the same key. The text is the default. */
  key?: string;
}

type Toast = ToastOptions & { text: string; key: string };

const shown = signal<Toast[]>([]);

function dismiss(gone: Toast): void {
  shown.value = shown.value.filter((other) => other !== gone);
}

export function toast(text: string, options: ToastOptions = {}): void {
  const next = { text, key: text, ...options };
  shown.value = [...shown.peek().filter(({ key }) => key !== next.key), next].slice(-MOST_SHOWN);
  setTimeout(() => dismiss(next), options.action || options.tone === "danger" ? LONG_MS : BRIEF_MS);
}

export function toastError(error: unknown): void {
  toast(messageOf(error), { tone: "danger" });
}

export function Toasts() {
  const region = useRef<HTMLDivElement>(null);
  // Showing the popover again lifts it above any sheet that opened since.
  useLayoutEffect(() => {
    region.current?.togglePopover?.(false);
    region.current?.togglePopover?.(true);
  });
  const act = async (item: Toast) => {
    dismiss(item);
    await item.action?.run();
  };
  return (
    <div class="toasts" ref={region} popover="manual" role="status">
      {shown.value.map((item) => (
        <div key={item.key} class={`toast toast-${item.tone ?? "plain"}`}>
          <span>
            <Prose text={item.text} />
          </span>
          {item.action && (
            <button type="button" onClick={() => act(item).catch(toastError)}>
              {item.action.label}
            </button>
          )}
        </div>
      ))}
    </div>
  );
}

/** Modal sheets: from the bottom on a phone, centred on a desktop. */
import { signal } from "@preact/signals";
import { X } from "lucide";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { chosenMachineId } from "../core/machines";
import { IconButton } from "./button";
import { Field, Form } from "./field";

interface SheetProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
}

/** Open for as long as it is rendered. */
export function Sheet({ title, onClose, children }: SheetProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    if (!element?.querySelector("[autofocus]")) element?.focus();
    return () => element?.close();
  }, []);
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the click is on the backdrop, and Escape does the same
    <dialog
      class="sheet"
      ref={dialog}
      tabIndex={-1}
      aria-labelledby={id}
      onCancel={(event) => event.target === dialog.current && onClose()}
      onClick={(event) => event.target === dialog.current && onClose()}
    >
      <div class="sheet-panel">
        <div class="sheet-head">
          <h2 id={id}>{title}</h2>
          <IconButton icon={X} label="Close" onClick={onClose} />
        </div>
        <div class="sheet-body stack">{children}</div>
      </div>
    </dialog>
  );
}

const question = signal<{ sheet: ComponentChildren; dismiss(): void } | null>(null);

// What was asked about one machine is not to be done to the next, as when the first is removed from another device.
chosenMachineId.subscribe(() => question.peek()?.dismiss());

/** Where `confirm` and `askText` show their sheets. */
export function Questions() {
  return <>{question.value?.sheet}</>;
}

function ask<T>(dismissed: T, render: (answer: (value: T) => void) => ComponentChildren): Promise<T> {
  return new Promise((resolve) => {
    const answer = (value: T) => {
      question.value = null;
      resolve(value);
    };
    question.value = { sheet: render(answer), dismiss: () => answer(dismissed) };
  });
}

/** Asks before something that is hard to undo. `action` is the button's text. */
export function confirm(options: { title: string; body: string; action: string; danger?: boolean }): Promise<boolean> {
  return ask<boolean>(false, (answer) => (
    <Sheet title={options.title} onClose={() => answer(false)}>
      <Form submit={options.action} danger={options.danger} onSubmit={() => answer(true)}>
        <p class="muted">{options.body}</p>
      </Form>
    </Sheet>
  ));
}

interface TextQuestion {
  title: string;
  label: string;
  action: string;
  initial?: string;
  hint?: string;
  verbatim?: boolean;
  /** Runs before the sheet closes. If it throws, the sheet stays open and shows why. */
  apply?(text: string): unknown;
}

function TextSheet({ answer, ...options }: TextQuestion & { answer(text: string | null): void }) {
  const [text, setText] = useState(options.initial ?? "");
  const submit = async () => {
    await options.apply?.(text.trim());
    answer(text.trim());
  };
  return (
    <Sheet title={options.title} onClose={() => answer(null)}>
      <Form submit={options.action} onSubmit={submit}>
        <Field
          label={options.label}
          hint={options.hint}
          verbatim={options.verbatim}
          value={text}
          onValue={setText}
          required
          autofocus
        />
      </Form>
    </Sheet>
  );
}

/** Asks for one line of text; null when the sheet is dismissed. */
export function askText(options: TextQuestion): Promise<string | null> {
  return ask<string | null>(null, (answer) => <TextSheet {...options} answer={answer} />);
}

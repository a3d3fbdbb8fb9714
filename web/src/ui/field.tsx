/** Labelled form controls, and a form that shows its own failure. */
import type { ComponentChildren, TextareaHTMLAttributes } from "preact";
import { useId, useState } from "preact/hooks";
import { messageOf } from "../core/api";
import { Button } from "./button";
import { Banner } from "./state";

interface Labelled {
  label: string;
  hint?: ComponentChildren;
  value: string;
  onValue(value: string): void;
}

/**
 * Attributes that stop a phone's keyboard from improving names, paths and commands. Where `autocorrect` is a property
 * it is a boolean, which the string "off" would turn on. Preact sets this spelling as the attribute in every browser.
 */
export const VERBATIM = { autocapitalize: "off", autocomplete: "off", autoCorrect: "off", spellcheck: false } as const;

function Frame({
  id,
  label,
  hint,
  children,
}: Pick<Labelled, "label" | "hint"> & { id: string; children: ComponentChildren }) {
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children}
      {hint && <p id={`${id}-hint`}>{hint}</p>}
    </div>
  );
}

interface FieldProps extends Labelled {
  type?: "text" | "password" | "number" | "url" | "email" | "search" | "time" | "datetime-local";
  inputMode?: "text" | "numeric" | "decimal" | "url" | "email";
  placeholder?: string;
  required?: boolean;
  disabled?: boolean;
  autofocus?: boolean;
  maxLength?: number;
  min?: number;
  max?: number;
  step?: number | "any";
  /** For codes, names and paths: monospaced, with no correction or capitals. */
  verbatim?: boolean;
}

export function Field({ label, hint, onValue, verbatim, type = "text", ...native }: FieldProps) {
  const id = useId();
  return (
    <Frame id={id} label={label} hint={hint}>
      <input
        {...native}
        {...(verbatim && VERBATIM)}
        id={id}
        type={type as "text"}
        class={verbatim ? "input mono" : "input"}
        aria-describedby={hint ? `${id}-hint` : undefined}
        onInput={(event) => onValue(event.currentTarget.value)}
      />
    </Frame>
  );
}

type TextAreaProps = Labelled & { verbatim?: boolean } & Omit<TextareaHTMLAttributes<HTMLTextAreaElement>, "value">;

export function TextArea({ label, hint, onValue, verbatim, ...native }: TextAreaProps) {
  const id = useId();
  return (
    <Frame id={id} label={label} hint={hint}>
      <textarea
        rows={4}
        {...native}
        {...(verbatim && VERBATIM)}
        id={id}
        class={verbatim ? "input mono" : "input"}
        aria-describedby={hint ? `${id}-hint` : undefined}
        onInput={(event) => onValue(event.currentTarget.value)}
      />
    </Frame>
  );
}

export function Select({
  label,
  hint,
  value,
  onValue,
  options,
}: Labelled & { options: [value: string, label: string][] }) {
  const id = useId();
  return (
    <Frame id={id} label={label} hint={hint}>
      <select id={id} class="input" value={value} onChange={(event) => onValue(event.currentTarget.value)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </Frame>
  );
}

interface FormProps {
  /** The submit button's text. */
  submit: string;
  onSubmit(): unknown;
  danger?: boolean;
  children?: ComponentChildren;
}

/** Fields and a submit button. If `onSubmit` throws, the message shows and what was typed stays. */
export function Form({ submit, onSubmit, danger, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState("");
  const run = async (event: Event) => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem("");
    try {
      await onSubmit();
    } catch (error) {
      setProblem(messageOf(error));
    }
    setBusy(false);
  };
  return (
    <form class="stack" onSubmit={run}>
      {children}
      {problem && <Banner tone="danger">{problem}</Banner>}
      <Button type="submit" kind={danger ? "danger" : "primary"} busy={busy} wide>
        {submit}
      </Button>
    </form>
  );
}

/** A native text field for what direct typing does badly: dictation, other scripts, and several lines. */
import type { Signal } from "@preact/signals";
import { CornerDownLeft, X } from "lucide";
import { useLayoutEffect, useRef } from "preact/hooks";
import { touchScreen } from "../../core/viewport";
import { IconButton, keepFocus, toast, VERBATIM } from "../../ui";
import { straighten } from "../input/keys";
import type { TerminalSession } from "../session";

/** Straightens typed punctuation in text that is otherwise ASCII. Pastes, and other languages' own marks, stay. */
function straightenTyped(field: HTMLTextAreaElement, { inputType, data }: InputEvent): void {
  const typed = ["insertText", "insertReplacementText"].includes(inputType) && data;
  if (!typed || straighten(typed) === typed || /\P{ASCII}/u.test(straighten(field.value))) return;
  field.setRangeText(straighten(typed), field.selectionEnd - typed.length, field.selectionEnd, "end");
}

export function Composer({ session, draft }: { session: TerminalSession; draft: Signal<string> }) {
  const field = useRef<HTMLTextAreaElement>(null);
  const text = draft.value;
  useLayoutEffect(() => field.current?.focus({ preventScroll: true }), []);
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "auto";
    field.current.style.height = `${field.current.scrollHeight + 2}px`;
  }, [text]);

  const send = () => {
    if (session.viewer.ended) return toast("This terminal has ended. Your text is kept.");
    session.keyboard.submit(draft.value);
    draft.value = "";
  };
  const keyDown = (event: KeyboardEvent) => {
    if (event.isComposing) return;
    if (event.key === "Escape") session.togglePanel("composer");
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || !(touchScreen || event.shiftKey))) {
      event.preventDefault();
      send();
    }
  };
  return (
    <div class="term-panel">
      <IconButton
        icon={X}
        label="Close the composer"
        onMouseDown={keepFocus}
        onClick={() => session.togglePanel("composer")}
      />
      <textarea
        ref={field}
        class="input term-composer"
        rows={1}
        aria-label="Text to send"
        placeholder="Type or dictate, then send"
        {...VERBATIM}
        value={text}
        onKeyDown={keyDown}
        onInput={(event) => {
          straightenTyped(event.currentTarget, event);
          draft.value = event.currentTarget.value;
        }}
      />
      <IconButton icon={CornerDownLeft} kind="primary" label="Send" onMouseDown={keepFocus} onClick={send} />
    </div>
  );
}

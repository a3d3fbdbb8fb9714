/** Where a message is written: a growing text field, attachments, and the buttons that send and stop. */
import { ArrowUp, Paperclip, Square, X } from "lucide";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { api } from "../core/api";
import { touchScreen } from "../core/viewport";
import { IconButton, keepFocus, Progress, toast, toastError } from "../ui";
import { attach, baseName, type Draft, draftOf, EMPTY, misplaced, uploads } from "./draft";
import "./composer.css";

const MAX_MESSAGE_KIB = 256;

interface ComposerProps {
  conversationId: string;
  /** Where attachments go; undefined for the primary machine. */
  machine: string | undefined;
  placeholder: string;
  onSend(draft: Draft): void;
  /** Given while there is a turn to stop. */
  onStop?(): unknown;
  /** Chips for the conversation's options. */
  children?: ComponentChildren;
}

function Attachments({ conversationId }: { conversationId: string }) {
  const draft = draftOf(conversationId);
  const remove = (path: string) => {
    draft.value = { ...draft.value, attachments: draft.value.attachments.filter((other) => other !== path) };
  };
  const underWay = uploads.value.filter((each) => each.conversationId === conversationId);
  if (!underWay.length && !draft.value.attachments.length) return null;
  return (
    <ul class="attachments" aria-label="Attachments">
      {draft.value.attachments.map((path) => (
        <li key={path} title={path}>
          <span class="truncate">{baseName(path)}</span>
          <IconButton icon={X} label={`Remove ${baseName(path)}`} onClick={() => remove(path)} />
        </li>
      ))}
      {underWay.map((each) => (
        <li key={each}>
          <span class="truncate">
            {each.name}
            <Progress value={each.fraction.value} label={`Uploading ${each.name}`} />
          </span>
          <IconButton icon={X} label={`Cancel ${each.name}`} onClick={each.cancel} />
        </li>
      ))}
    </ul>
  );
}

export function Composer({ conversationId, machine, placeholder, onSend, onStop, children }: ComposerProps) {
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const draft = draftOf(conversationId);
  const { text, attachments } = draft.value;
  const written = text.trim() !== "" || attachments.length > 0;
  const uploading = uploads.value.some((each) => each.conversationId === conversationId);

  useEffect(() => {
    if (!touchScreen) field.current?.focus();
  }, []);
  useLayoutEffect(() => {
    const element = field.current;
    if (!element) return;
    // The frame keeps its height meanwhile, or the conversation above would lose its scroll position.
    const frame = element.parentElement as HTMLElement;
    frame.style.minHeight = `${frame.offsetHeight}px`;
    element.style.height = "0";
    element.style.height = `${element.scrollHeight}px`;
    frame.style.minHeight = "";
  }, [text]);

  const send = () => {
    if (!written || uploading) return;
    if (new Blob([text]).size > MAX_MESSAGE_KIB * 1024)
      return toast(`A message holds at most ${MAX_MESSAGE_KIB} KiB. Attach the text as a file.`, { tone: "danger" });
    const problem = misplaced(conversationId, machine);
    if (problem) return toast(problem, { tone: "danger" });
    onSend({ text: text.trimEnd(), attachments });
    draft.value = EMPTY;
  };
  const take = (files: FileList | null | undefined, event: Event) => {
    if (!files?.length) return;
    event.preventDefault();
    for (const file of files) attach(conversationId, file, machine).catch(toastError);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    // Safari ends a composition before the Enter that confirms it, and marks that key only by its code.
    if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
    if (event.shiftKey || (touchScreen && !event.metaKey && !event.ctrlKey)) return;
    event.preventDefault();
    send();
  };
  const onPick = (event: Event & { currentTarget: HTMLInputElement }) => {
    take(event.currentTarget.files, event);
    event.currentTarget.value = "";
  };

  return (
    <div class="chat-composer">
      <Attachments conversationId={conversationId} />
      <textarea
        ref={field}
        rows={1}
        aria-label="Message"
        placeholder={placeholder}
        value={text}
        onInput={(event) => {
          // Only a head start: the message itself reports any failure.
          if (!text) api.post("/api/v1/agent/prepare", undefined, { machine }).catch(() => {});
          draft.value = { ...draft.value, text: event.currentTarget.value };
        }}
        onKeyDown={onKeyDown}
        onPaste={(event) => event.clipboardData?.getData("text/plain") || take(event.clipboardData?.files, event)}
        onDrop={(event) => take(event.dataTransfer?.files, event)}
      />
      <div class="chat-composer-bar">
        <input ref={picker} type="file" multiple hidden onChange={onPick} />
        <IconButton icon={Paperclip} label="Attach photos or files" onClick={() => picker.current?.click()} />
        <div class="chat-composer-options">{children}</div>
        {onStop && <IconButton icon={Square} label="Stop" class="chat-stop" onMouseDown={keepFocus} onClick={onStop} />}
        <IconButton
          icon={ArrowUp}
          label="Send"
          kind="primary"
          class="chat-send"
          disabled={!written || uploading}
          onMouseDown={keepFocus}
          onClick={send}
        />
      </div>
    </div>
  );
}

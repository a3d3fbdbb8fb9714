/** What was said to the agent: stored, queued, or still in this device's outbox. */
import { Paperclip } from "lucide";
import type { ComponentChildren } from "preact";
import { connection } from "../core/feed";
import { navigate } from "../core/router";
import { Button, Icon } from "../ui";
import { baseName, NEW, restoreDraft } from "./draft";
import { discard, type Outgoing, outbox, setProblem } from "./outbox";
import type { Message } from "./types";

const SOURCES = { user: "", schedule: "Scheduled", webhook: "From the webhook", agent: "From an agent" };

interface BubbleProps {
  message: Pick<Message, "text" | "attachments"> & Partial<Pick<Message, "source">>;
  note?: string;
  children?: ComponentChildren;
}

export function Bubble({ message: { text, attachments, source = "user" }, note, children }: BubbleProps) {
  const caption = [SOURCES[source], note].filter(Boolean).join(" · ");
  return (
    <div class="said">
      <div class={note ? "bubble bubble-pending" : "bubble"}>
        <span class="visually-hidden">You: </span>
        {text && <p class="plain">{text}</p>}
        {attachments.map((path) => (
          <p key={path} class="bubble-file" title={path}>
            <Icon of={Paperclip} size={14} />
            <span class="truncate">{baseName(path)}</span>
          </p>
        ))}
      </div>
      {caption && <p class="said-note">{caption}</p>}
      {children}
    </div>
  );
}

/** Moves a refused message, and those that wait behind it, back into the composer. */
function takeBack({ conversationId, opens }: Outgoing): void {
  const waiting = outbox.value.filter((message) => message.conversationId === conversationId);
  for (const message of waiting.reverse()) restoreDraft(opens ? NEW : conversationId, message);
  discard((message) => message.conversationId === conversationId);
  if (opens) navigate("/chat", { replace: true });
}

export function Unsent({ message }: { message: Outgoing }) {
  if (!message.problem)
    return (
      <Bubble message={message} note={connection.value === "online" ? "Sending…" : "Sends when you are back online"} />
    );
  return (
    <Bubble message={message} note="Not sent">
      <p class="said-problem" role="alert">
        {message.problem}
      </p>
      <div class="cluster">
        <Button onClick={() => takeBack(message)}>Edit</Button>
        <Button onClick={() => setProblem(message.id, undefined)}>Send again</Button>
      </div>
    </Bubble>
  );
}

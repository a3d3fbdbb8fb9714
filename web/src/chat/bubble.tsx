/** What was said to the agent: stored, queued, or still in this device's outbox. Only the user's words are bubbles. */
import { Bot, CalendarClock, Paperclip, Play, Webhook } from "lucide";
import type { ComponentChildren } from "preact";
import { connection } from "../core/feed";
import { navigate } from "../core/router";
import type { Message } from "../core/shapes.generated";
import { Button, Icon, Prose } from "../ui";
import { baseName, NEW } from "./draft";
import { Fold } from "./fold";
import { type Outgoing, setProblem, takeBack } from "./outbox";

const SOURCES = {
  schedule: [CalendarClock, "Scheduled"],
  webhook: [Webhook, "From the webhook"],
  agent: [Bot, "For the agent"],
} as const;

interface BubbleProps {
  message: Pick<Message, "text" | "attachments"> & Partial<Pick<Message, "source" | "nudge">>;
  note?: string;
  children?: ComponentChildren;
}

function Words({ message: { text, attachments, source = "user", nudge }, note }: BubbleProps) {
  if (source !== "user") {
    const [icon, label] = SOURCES[source];
    return (
      <Fold icon={icon} label={label} subject={text}>
        <p class="thought plain">{text}</p>
      </Fold>
    );
  }
  if (nudge)
    return (
      <p class="thread-note">
        <Icon of={Play} size={16} />
        You told it to go on
      </p>
    );
  return (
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
  );
}

export function Bubble({ message, note, children }: BubbleProps) {
  return (
    <div class="said">
      <Words message={message} note={note} />
      {note && <p class="said-note">{note}</p>}
      {children}
    </div>
  );
}

/** Moves a refused message, and those that wait behind it, back into the composer. */
function edit({ conversationId, opens }: Outgoing): void {
  takeBack(conversationId, opens ? NEW : conversationId);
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
        <Prose text={message.problem} />
      </p>
      <div class="cluster">
        <Button onClick={() => edit(message)}>Edit</Button>
        <Button onClick={() => setProblem(message.id, undefined)}>Send again</Button>
      </div>
    </Bubble>
  );
}

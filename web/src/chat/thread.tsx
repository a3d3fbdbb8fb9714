/** A conversation's items, from its oldest loaded entry to what is arriving now. */
import { Bot, CircleStop, FolderGit2, Shrink } from "lucide";
import { ApprovalCard } from "../approvals/card";
import { pending } from "../approvals/pending";
import { placeOf } from "../core/router";
import { Banner, Button, Icon, List, Row } from "../ui";
import { Arriving, Retry, Thinking } from "./activity";
import { Bubble, Unsent } from "./bubble";
import { ToolCall } from "./call";
import { useConversations } from "./conversations";
import { Fold, Output } from "./fold";
import { Images } from "./images";
import { StateMark } from "./list";
import type { Log } from "./log";
import { Markdown } from "./markdown";
import { outbox, post, receipts } from "./outbox";
import type { Item, Timeline } from "./timeline";
import type { Conversation } from "./types";
import "./thread.css";

interface ThreadProps {
  id: string;
  /** Undefined while it loads, or while its first message is still in the outbox. */
  conversation: Conversation | undefined;
  log: Log;
  timeline: Timeline;
}

function Ending({ item, onContinue }: { item: Item & { kind: "end" }; onContinue?(): void }) {
  if (item.outcome === "stopped")
    return (
      <p class="thread-note">
        <Icon of={CircleStop} size={16} />
        Stopped
      </p>
    );
  const action = onContinue && item.outcome !== "refused" && (
    <Button kind="quiet" onClick={onContinue}>
      {item.outcome === "limit" ? "Continue" : "Try again"}
    </Button>
  );
  return (
    <Banner tone={item.outcome === "failed" ? "danger" : "warn"} action={action}>
      {item.detail || "The turn ended early."}
    </Banner>
  );
}

function Task({ parent, id, title }: { parent: string; id: string; title: string }) {
  const task = useConversations(parent).data?.find((each) => each.id === id);
  return (
    <List>
      <Row
        icon={Bot}
        title={title}
        detail="Task agent"
        value={task && <StateMark conversation={task} />}
        to={placeOf("chat", id)}
      />
    </List>
  );
}

function ItemView({ item, latest, id, log }: { item: Item; latest: boolean; id: string; log: Log }) {
  switch (item.kind) {
    case "message":
      return <Bubble message={item.message} />;
    case "images":
      return <Images conversationId={id} seq={item.seq} />;
    case "text":
      return <Markdown text={item.text} />;
    case "thinking":
      return <Thinking text={item.text} />;
    case "call":
      return <ToolCall call={item} log={log} conversationId={id} />;
    case "task":
      return <Task parent={id} id={item.id} title={item.title} />;
    case "retry":
      return <Retry item={item} current={latest && !log.live.value.text && !log.live.value.thinking} />;
    case "prepared":
      return (
        <Fold icon={FolderGit2} label="Prepared" subject={item.directory}>
          <Output text={item.output || "The launcher printed nothing."} />
        </Fold>
      );
    case "compacted":
      return (
        <Fold icon={Shrink} label="Earlier messages were summarised">
          <div class="thought">
            <Markdown text={item.summary} />
          </div>
        </Fold>
      );
    case "end": {
      const carryOn = () => post({ conversationId: id, text: "Continue.", attachments: [] });
      const waiting = outbox.value.some(({ conversationId }) => conversationId === id);
      return <Ending item={item} onContinue={latest && !waiting ? carryOn : undefined} />;
    }
  }
}

export function Thread({ id, conversation, log, timeline: { items, queued } }: ThreadProps) {
  const logged = new Set([...items.map(({ key }) => key), ...queued.map((message) => message.id)]);
  const unlogged = (message: { id: string; conversationId: string }) =>
    message.conversationId === id && !logged.has(message.id);
  const askers = new Set([id, ...items.flatMap((item) => (item.kind === "task" ? [item.id] : []))]);
  const approvals = pending.value?.filter(({ conversation_id }) => askers.has(conversation_id ?? ""));
  const active = conversation && conversation.state !== "idle";
  return (
    <>
      {log.hasEarlier && (
        <Button kind="quiet" onClick={() => log.fetchEarlier()}>
          Show earlier messages
        </Button>
      )}
      {/* While it is busy, a screen reader holds its announcement and does not read each word as it comes. */}
      <div class="thread-items" role="log" aria-label="Conversation" aria-busy={conversation?.state === "working"}>
        {items.map((item) => (
          <ItemView key={item.key} item={item} latest={item === items.at(-1)} id={id} log={log} />
        ))}
        {active && <Arriving log={log} conversation={conversation} last={items.at(-1)} />}
        {approvals?.map((approval) => (
          <ApprovalCard
            key={approval.id}
            approval={approval}
            origin={approval.conversation_id === id ? undefined : "A task agent"}
          />
        ))}
        {queued.map((message) => (
          <Bubble key={message.id} message={message} note="Queued for the agent’s next step" />
        ))}
        {receipts.value
          .filter((message) => unlogged(message) && message.seq > log.lastSeq)
          .map((message) => (
            <Bubble key={message.id} message={message} />
          ))}
        {outbox.value.filter(unlogged).map((message) => (
          <Unsent key={message.id} message={message} />
        ))}
      </div>
    </>
  );
}

/** A conversation's items, from its oldest loaded entry to what is arriving now. */
import { Bot, CircleStop, FolderGit2, Shrink } from "lucide";
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { OWN_AGENT } from "../agent/agents";
import { conversationUrl, useConversations } from "../agent/conversations";
import { ApprovalCard } from "../approvals/card";
import { pending } from "../approvals/pending";
import { api } from "../core/api";
import { inMachine } from "../core/machines";
import { navigate, placeOf } from "../core/router";
import type { Conversation } from "../core/shapes.generated";
import { Badge, Banner, Button, Icon, List, Row } from "../ui";
import { Markdown } from "../ui/markdown";
import { Arriving, Retry, Thinking } from "./activity";
import { ModelChoice } from "./agent-choice";
import { Bubble, Unsent } from "./bubble";
import { ToolCall } from "./call";
import { Fold, Output } from "./fold";
import { FoundMark, useFoundItem } from "./found";
import { Images } from "./images";
import { StateMark } from "./list";
import type { ConversationLog } from "./log";
import { outbox, post, receipts } from "./outbox";
import { MessageActions, RewoundNote } from "./rewind";
import type { Item, Preparation, Timeline } from "./timeline";
import "./thread.css";

interface ThreadProps {
  id: string;
  /** Undefined while it loads, or while its first message is still in the outbox. */
  conversation: Conversation | undefined;
  log: ConversationLog;
  timeline: Timeline;
}

const MODEL_CAUSES = ["unknown_model", "request_refused", "provider_failed"];

function nudge({ id, mode }: Conversation): void {
  post({ conversationId: id, mode, text: "Continue.", attachments: [], nudge: true });
}

/** Given its `conversation` while nothing has followed, it offers the ways on. */
function Ending({ item, conversation }: { item: Item & { kind: "end" }; conversation: Conversation | undefined }) {
  const [choosing, setChoosing] = useState(false);
  const { outcome, detail, cause } = item;
  if (outcome === "stopped" && !cause)
    return (
      <p class="thread-note">
        <Icon of={CircleStop} size={16} />
        Stopped
      </p>
    );
  return (
    <>
      <Banner tone={outcome === "failed" ? "danger" : "warn"}>{detail || "The turn ended early."}</Banner>
      {conversation && (
        <div class="cluster ending-actions">
          {(outcome === "refused" || MODEL_CAUSES.includes(cause)) && (
            <Button onClick={() => setChoosing(true)}>Change model</Button>
          )}
          {cause.startsWith("sign_in_") && (
            <Button onClick={() => navigate(inMachine(conversation.machine_id, "/settings/agents"))}>Sign in</Button>
          )}
          {outcome !== "refused" && (
            <Button onClick={() => nudge(conversation)}>{outcome === "failed" ? "Try again" : "Continue"}</Button>
          )}
          {choosing && <ModelChoice conversation={conversation} onClose={() => setChoosing(false)} />}
        </div>
      )}
    </>
  );
}

function Prepared({ item: { directory, output, setup } }: { item: Preparation }) {
  const marks = { failed: <Badge tone="danger">Set-up failed</Badge>, skipped: <Badge>Set-up skipped</Badge> };
  return (
    <Fold
      icon={FolderGit2}
      label={setup === "ok" ? "Prepared" : "Cloned"}
      subject={directory}
      mark={(setup === "failed" || setup === "skipped") && marks[setup]}
    >
      <Output text={output || "Nothing was printed."} />
    </Fold>
  );
}

async function skipSetup(conversation: Conversation): Promise<void> {
  await api.post(conversationUrl(conversation.id, "/stop"));
  nudge(conversation);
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

function ItemView({
  item,
  latest,
  id,
  conversation,
  log,
}: { item: Item; latest: boolean } & Omit<ThreadProps, "timeline">) {
  switch (item.kind) {
    case "message":
      return (
        <Bubble message={item.message}>
          {item.seq && conversation && !conversation.parent_id && (
            <MessageActions id={id} seq={item.seq} message={item.message} />
          )}
        </Bubble>
      );
    case "rewound":
      return <RewoundNote id={id} seq={item.seq} rewound={item.rewound} />;
    case "images":
      return <Images conversationId={id} seq={item.seq} answer={item.answer} />;
    case "text":
      return <Markdown text={item.text} />;
    case "note":
      return <p class="thread-note">{item.text}</p>;
    case "thinking":
      return <Thinking text={item.text} />;
    case "call":
      return <ToolCall call={item} log={log} conversationId={id} />;
    case "task":
      return <Task parent={id} id={item.id} title={item.title} />;
    case "retry":
      return <Retry item={item} current={latest && !log.live.value.text && !log.live.value.thinking} />;
    case "prepared":
      return <Prepared item={item} />;
    case "compacted":
      return (
        <Fold icon={Shrink} label="Earlier messages were summarised">
          <div class="thought">
            <Markdown text={item.summary} />
          </div>
        </Fold>
      );
    case "end": {
      const waiting = outbox.value.some(({ conversationId }) => conversationId === id);
      return <Ending item={item} conversation={latest && !waiting ? conversation : undefined} />;
    }
  }
}

export function Thread({ id, conversation, log, timeline: { items, queued, settingUp } }: ThreadProps) {
  const found = useFoundItem(log, items);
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
          <Fragment key={item.key}>
            {item === found && <FoundMark />}
            <ItemView item={item} latest={item === items.at(-1)} id={id} conversation={conversation} log={log} />
          </Fragment>
        ))}
        {active && <Arriving log={log} conversation={conversation} last={items.at(-1)} />}
        {active && settingUp && (
          <Button kind="quiet" onClick={() => skipSetup(conversation)}>
            Skip the set-up
          </Button>
        )}
        {approvals?.map((approval) => (
          <ApprovalCard
            key={approval.id}
            approval={approval}
            origin={approval.conversation_id === id ? undefined : "A task agent"}
          />
        ))}
        {queued.map((message) => (
          <Bubble
            key={message.id}
            message={message}
            note={`Queued for the agent’s next ${conversation?.agent === OWN_AGENT ? "step" : "turn"}`}
          />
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

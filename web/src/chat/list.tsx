/** The list of conversations, with what each is doing. */
import { useEffect, useState } from "preact/hooks";
import { type RecentConversations, titleOf } from "../agent/conversations";
import { messageOf } from "../core/api";
import { formatRelative } from "../core/format";
import { placeOf } from "../core/router";
import type { Conversation } from "../core/shapes.generated";
import { Badge, Button, Spinner } from "../ui";
import { draftOf } from "./draft";
import { MessageHits } from "./hits";
import { workplaceName } from "./options";
import { outbox } from "./outbox";

export function StateMark({ conversation: { state, outcome } }: { conversation: Conversation }) {
  if (state === "working") return <Spinner label="Working" />;
  if (state === "waiting") return <Badge tone="accent">Needs you</Badge>;
  if (outcome === "failed") return <Badge tone="danger">Failed</Badge>;
  if (outcome === "refused") return <Badge tone="warn">Declined</Badge>;
  return outcome === "limit" ? <Badge tone="warn">At its limit</Badge> : null;
}

interface LineProps {
  id: string;
  title: string;
  detail: string;
  current: string | undefined;
  conversation?: Conversation;
}

function Line({ id, title, detail, current, conversation }: LineProps) {
  const unsent = outbox.value.filter(({ conversationId }) => conversationId === id);
  const refused = unsent.some(({ problem }) => problem);
  return (
    <li>
      <a href={`#${placeOf("chat", id)}`} aria-current={id === current ? "page" : undefined}>
        <span class="row-text">
          <span class="row-title">{title}</span>
          <span class="row-detail truncate">
            {id !== current && draftOf(id).value.text ? `Draft · ${detail}` : detail}
          </span>
        </span>
        {unsent.length ? (
          <Badge tone={refused ? "danger" : "plain"}>Not sent</Badge>
        ) : (
          conversation && <StateMark conversation={conversation} />
        )}
      </a>
    </li>
  );
}

export function ConversationList({ recent, current }: { recent: RecentConversations; current?: string }) {
  const { data: conversations = [], hasOlder, error } = recent;
  const [search, setSearch] = useState("");
  useEffect(() => {
    if (search && hasOlder) void recent.showAll();
  }, [!!search, hasOlder]);
  const where = ({ repository, directory }: Conversation) =>
    workplaceName({ repository: repository ?? undefined, directory });
  const matching = conversations.filter((each) =>
    `${each.title} ${where(each)}`.toLowerCase().includes(search.toLowerCase()),
  );
  const unopened = outbox.value.filter(
    ({ opens, conversationId }) => opens && !conversations.some(({ id }) => id === conversationId),
  );
  return (
    <div class="conversations">
      {(search || conversations.length > 0) && (
        <input
          class="input"
          type="search"
          aria-label="Search conversations"
          placeholder="Search"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      )}
      <ul aria-label="Conversations">
        {unopened.map(({ conversationId, text }) => (
          <Line
            key={conversationId}
            id={conversationId}
            title={text || "New conversation"}
            detail="On this device"
            current={current}
          />
        ))}
        {matching.map((each) => (
          <Line
            key={each.id}
            id={each.id}
            title={titleOf(each)}
            detail={[formatRelative(each.updated_at), where(each)].filter(Boolean).join(" · ")}
            current={current}
            conversation={each}
          />
        ))}
      </ul>
      {hasOlder && error != null && <p class="thread-note">Older conversations did not load. {messageOf(error)}</p>}
      {hasOlder && <Button onClick={recent.showOlder}>Show older</Button>}
      {search && <MessageHits text={search.trim()} anyTitle={matching.length > 0} />}
    </div>
  );
}

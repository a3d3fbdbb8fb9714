/** The screen of one conversation. */
import { Ellipsis, FileDiff, MessageCircleOff } from "lucide";
import { useEffect, useMemo, useState } from "preact/hooks";
import { OWN_AGENT, useAgents, useOffered } from "../agent/agents";
import { conversationUrl, titleOf, useConversationsWhere } from "../agent/conversations";
import { ApiError, api, messageOf } from "../core/api";
import { machines } from "../core/machines";
import { navigate, placeOf } from "../core/router";
import type { Conversation } from "../core/shapes.generated";
import { Banner, Button, EmptyState, IconButton, Loading, Screen } from "../ui";
import { Status } from "../ui/status";
import { Todos } from "./activity";
import { AgentChip } from "./agent-choice";
import { Commands } from "./commands";
import { Composer } from "./composer";
import { ContextChip } from "./context";
import { Details } from "./details";
import { type Draft, draftOf } from "./draft";
import { KeyNeeded } from "./key-needed";
import { ConversationLog } from "./log";
import { MachineNotice } from "./machine";
import { Chip, ModeChip } from "./options";
import { outbox, post, receipts, rescue } from "./outbox";
import { Scroller } from "./scroller";
import { noteShownMode, shownMode } from "./shown-mode";
import { Thread } from "./thread";
import { Timeline } from "./timeline";

/** Empty if there is no such conversation, which is also the case until its first message has been sent. */
async function fetchOne(id: string): Promise<Conversation[]> {
  try {
    return [await api.get<Conversation>(conversationUrl(id))];
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return [];
    throw error;
  }
}

function Gone({ id }: { id: string }) {
  const startAnew = () => {
    rescue(id);
    navigate("/chat", { replace: true });
  };
  return (
    <Screen title="Chat" back="/chat">
      <EmptyState
        icon={MessageCircleOff}
        title="This conversation is gone"
        action={<Button onClick={startAnew}>Start a new one</Button>}
      >
        It was deleted, or the link is mistyped.{draftOf(id).value.text && " Your draft moves to the new one."}
      </EmptyState>
    </Screen>
  );
}

export function ConversationScreen({ id }: { id: string }) {
  const unsent = outbox.value.filter(({ conversationId }) => conversationId === id);
  const opening = unsent.find(({ opens }) => opens);
  const found = useConversationsWhere(
    `${id} ${!opening}`,
    async () => (opening ? [] : fetchOne(id)),
    (each) => each.id === id,
  );
  const conversation = found.data?.[0];
  const log = useMemo(() => new ConversationLog(id), [id]);
  useEffect(() => (opening ? undefined : log.follow()), [log, !opening]);
  const entries = log.entries.value;
  const timeline = useMemo(() => new Timeline(entries ?? []), [entries]);
  const [sends, setSends] = useState(0);
  const [details, setDetails] = useState(false);
  useEffect(() => conversation && noteShownMode(id, conversation.mode), [id, conversation?.mode]);
  const mode = conversation?.mode ?? shownMode(id);
  const agents = useAgents();
  const offered = useOffered(conversation);
  const own = (conversation?.agent ?? opening?.opens?.conversation.agent ?? OWN_AGENT) === OWN_AGENT;

  if (found.data && !conversation && !unsent.length) return <Gone id={id} />;

  const send = (draft: Draft) => {
    post({ conversationId: id, mode, ...draft });
    setSends(sends + 1);
  };
  const active = conversation && conversation.state !== "idle";
  const justSent = unsent.length > 0 || receipts.value.some(({ conversationId }) => conversationId === id);
  const unfinished = timeline.todos.some(({ status }) => status !== "done");
  const machineId = conversation?.machine_id ?? opening?.opens?.machine;
  return (
    <Screen
      status={<Status of={machines.value.find((each) => each.id === machineId) ?? machines.value[0]} />}
      title={conversation || opening ? titleOf(conversation) : "Chat"}
      back={conversation?.parent_id ? placeOf("chat", conversation.parent_id) : "/chat"}
      actions={
        <IconButton
          icon={Ellipsis}
          label="Conversation details"
          disabled={!conversation}
          onClick={() => setDetails(true)}
        />
      }
      fill
    >
      <Scroller start={entries?.[0]?.seq} jump={sends}>
        {!entries && !log.error.value && !justSent && <Loading />}
        {!entries && log.error.value != null && (
          <Banner
            tone="warn"
            action={
              <Button kind="quiet" onClick={() => log.catchUp()}>
                Try again
              </Button>
            }
          >
            {`The history did not load. ${messageOf(log.error.value)}`}
          </Banner>
        )}
        <Thread id={id} conversation={conversation} log={log} timeline={timeline} />
        {own && <KeyNeeded />}
      </Scroller>
      <div class="chat-dock">
        {timeline.todos.length > 0 && (active || unfinished) && <Todos items={timeline.todos} />}
        {conversation?.machine_id && <MachineNotice machineId={conversation.machine_id} />}
        <Commands conversationId={id} commands={offered.commands} />
        <Composer
          conversationId={id}
          machine={machineId}
          placeholder={active ? `Add a message for its next ${own ? "step" : "turn"}` : "Reply"}
          onSend={send}
          onStop={active ? () => api.post(conversationUrl(id, "/stop")) : undefined}
        >
          {mode && <ModeChip mode={mode} onChange={(chosen) => api.patch(conversationUrl(id), { mode: chosen })} />}
          {conversation && !conversation.parent_id && (agents.length > 1 || !own) && (
            <AgentChip conversation={conversation} agents={agents} offered={offered} />
          )}
          {conversation && (conversation.repository || conversation.directory !== "~") && (
            <Chip icon={FileDiff} label="Changes" onClick={() => navigate(placeOf("chat", id, "changes"))} />
          )}
          {conversation && <ContextChip conversation={conversation} onClick={() => setDetails(true)} />}
        </Composer>
      </div>
      {details && conversation && <Details conversation={conversation} onClose={() => setDetails(false)} />}
    </Screen>
  );
}

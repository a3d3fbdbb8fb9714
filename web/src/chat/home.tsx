/** The chat's first screen: the conversations so far, and a composer that starts the next one. */
import { MessageCircle } from "lucide";
import { OWN_AGENT, useAgents } from "../agent/agents";
import type { Mode, RecentConversations } from "../agent/conversations";
import { modelKey } from "../agent/model-key";
import { api, messageOf } from "../core/api";
import { machineParam, machines } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, placeOf } from "../core/router";
import type { AgentPreferences, MachineView, NewConversation } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { Banner, EmptyState, Loading, Screen } from "../ui";
import { NewAgentChip } from "./agent-choice";
import { Composer } from "./composer";
import { type Draft, NEW } from "./draft";
import { KeyNeeded } from "./key-needed";
import { ConversationList } from "./list";
import { NewMachineChip } from "./machine";
import { ModelChip } from "./model";
import { ModeChip, WorkplaceChip } from "./options";
import { newId, outbox, post } from "./outbox";
import { noteShownMode } from "./shown-mode";

/** The choices made for the next conversation. Only its workplace is kept after it starts. */
const choices = stored<NewConversation>("chat.choices", {});
const inFork = stored("chat.in-fork", false);
const usualMode = stored<Mode>("chat.usual-mode", "auto");

/** The chosen machine, unless it is only a terminal. Undefined is the primary one. */
function agentMachine(): string | undefined {
  return machines.value.find(({ id }) => id === machineParam.value)?.abilities.agent === false
    ? undefined
    : machineParam.value;
}

function shownMachine(): MachineView | undefined {
  return machines.value.find(({ id }) => id === agentMachine()) ?? machines.value[0];
}

function forks(): boolean {
  return inFork.value && shownMachine()?.abilities.checkpoints !== false;
}

function isOwn(agent: string | undefined): boolean {
  return (agent ?? OWN_AGENT) === OWN_AGENT;
}

function start(draft: Draft, agent: string | undefined): void {
  const conversationId = newId();
  const mode = choices.value.mode ?? usualMode.value;
  noteShownMode(conversationId, mode);
  const conversation = { ...choices.value, agent, model: isOwn(agent) ? choices.value.model : undefined };
  post({ conversationId, mode, ...draft, opens: { conversation, machine: agentMachine(), fork: forks() } });
  choices.value = { ...choices.value, mode: undefined, model: undefined, agent: undefined };
  navigate(placeOf("chat", conversationId));
}

/** `listed` is false where the conversations have a pane of their own. */
export function HomeScreen({ conversations, listed }: { conversations: RecentConversations; listed: boolean }) {
  const usual = useResource(async () => {
    const preferences = await api.get<AgentPreferences>("/api/v1/agent");
    usualMode.value = preferences.mode;
    return preferences;
  }).data;
  const { data, error } = conversations;
  const showsList = listed && (!!data?.length || outbox.value.length > 0);
  const loading = listed && !data && !error;
  const { mode, model, agent: picked, ...workplace } = choices.value;
  const agents = useAgents();
  const agent = (agents.find(({ name }) => name === picked) ?? agents.find((each) => each.default))?.name;
  const own = isOwn(agent);
  const machine = shownMachine();
  return (
    <Screen title={listed ? "Chat" : "New conversation"} fill>
      <div class="thread-scroll chat-home">
        <div class="thread">
          {own && <KeyNeeded />}
          {listed && !data && error != null && (
            <Banner tone="warn">{`Your conversations did not load. ${messageOf(error)}`}</Banner>
          )}
          {showsList && <ConversationList recent={conversations} />}
          {!showsList && loading && <Loading />}
          {!showsList && !loading && !(own && modelKey.value?.ready === false) && (
            <EmptyState icon={MessageCircle} title="What should the agent do?">
              It works in your machine, and carries on when you put this away.
            </EmptyState>
          )}
        </div>
      </div>
      <div class="chat-dock">
        <div class="chat-answerer">
          {agent && agents.length > 1 && (
            <NewAgentChip
              agents={agents}
              value={agent}
              onChange={(chosen) => {
                choices.value = { ...choices.value, agent: chosen };
              }}
            />
          )}
          {own && (
            <ModelChip
              model={model ?? usual?.model}
              onChange={(chosen) => {
                choices.value = { ...choices.value, model: chosen };
              }}
            />
          )}
          {machine && (
            <NewMachineChip
              machine={machine}
              fork={forks()}
              onFork={(wanted) => {
                inFork.value = wanted;
              }}
            />
          )}
        </div>
        <Composer
          conversationId={NEW}
          machine={agentMachine()}
          placeholder="Start a new conversation"
          onSend={(draft) => start(draft, agent)}
        >
          <ModeChip
            mode={mode ?? usualMode.value}
            onChange={(chosen) => {
              choices.value = { ...choices.value, mode: chosen };
            }}
          />
          <WorkplaceChip
            value={workplace}
            onChange={(chosen) => {
              choices.value = { ...chosen, mode, model, agent: picked };
            }}
          />
        </Composer>
      </div>
    </Screen>
  );
}

/** Choosing the agent that answers, and among the options that it offers, such as its mode and its model. */
import { Bot, Check } from "lucide";
import { useState } from "preact/hooks";
import { agentTitle, type Offers, OWN_AGENT, useOffered } from "../agent/agents";
import { conversationUrl } from "../agent/conversations";
import { api } from "../core/api";
import type { Agent, AgentOption, Conversation } from "../core/shapes.generated";
import { Icon, List, Row, Section, Sheet } from "../ui";
import { ConversationModel } from "./model";
import { Chip } from "./options";

interface ListProps {
  agents: Agent[];
  value: string;
  onChange(name: string): unknown;
}

function AgentList({ agents, value, onChange }: ListProps) {
  return (
    <List>
      {agents.map(({ name, title }) => (
        <Row
          key={name}
          title={title}
          detail={name === OWN_AGENT ? "roost’s own agent" : undefined}
          value={name === value ? <Icon of={Check} /> : undefined}
          onClick={() => onChange(name)}
        />
      ))}
    </List>
  );
}

/** For a conversation that has not started. */
export function NewAgentChip({ agents, value, onChange }: ListProps) {
  const [open, setOpen] = useState(false);
  const choose = (name: string) => {
    onChange(name);
    setOpen(false);
  };
  return (
    <>
      <Chip icon={Bot} name="Agent" label={agentTitle(agents, value)} onClick={() => setOpen(true)} />
      {open && (
        <Sheet title="Agent" onClose={() => setOpen(false)}>
          <AgentList agents={agents} value={value} onChange={choose} />
        </Sheet>
      )}
    </>
  );
}

function chosenName({ value, choices }: AgentOption): string {
  return choices.find((each) => each.value === value)?.name ?? value;
}

interface OptionProps {
  conversation: Conversation;
  option: AgentOption | undefined;
  onClose(): void;
}

function OptionSheet({ conversation, option, onClose }: OptionProps) {
  if (!option)
    return (
      <Sheet title="Model" onClose={onClose}>
        <p class="muted">This agent has not offered a choice.</p>
      </Sheet>
    );
  const choose = async (value: string) => {
    await api.patch(conversationUrl(conversation.id), { choices: { [option.id]: value } });
    onClose();
  };
  const unasked = "Your approval mode covers only what the agent asks about, and in some modes it does not ask. ";
  return (
    <Sheet title={option.name} onClose={onClose}>
      <Section note={`${option.category === "mode" ? unasked : ""}A change holds from the next turn.`}>
        <List>
          {option.choices.map(({ value, name, description }) => (
            <Row
              key={value}
              title={name}
              detail={description}
              value={value === option.value ? <Icon of={Check} /> : undefined}
              onClick={() => choose(value)}
            />
          ))}
        </List>
      </Section>
    </Sheet>
  );
}

/** From the provider's list for roost's own agent, and from its own list for any other. */
export function ModelChoice(props: { conversation: Conversation; onClose(): void }) {
  const { options } = useOffered(props.conversation);
  if (props.conversation.agent === OWN_AGENT) return <ConversationModel {...props} />;
  return <OptionSheet {...props} option={options.find(({ category }) => category === "model")} />;
}

/** It names the agent's mode too, since that decides what the agent asks about. */
export function AgentChip({
  conversation,
  agents,
  offered: { options },
}: {
  conversation: Conversation;
  agents: Agent[];
  offered: Offers;
}) {
  const [open, setOpen] = useState(false);
  const [optionId, setOptionId] = useState<string>();
  const title = agentTitle(agents, conversation.agent);
  const mode = options.find(({ category }) => category === "mode");
  const option = options.find(({ id }) => id === optionId);
  const handOver = async (agent: string) => {
    await api.patch(conversationUrl(conversation.id), { agent });
    setOpen(false);
  };
  return (
    <>
      <Chip
        icon={Bot}
        name="Agent"
        label={mode ? `${chosenName(mode)} · ${title}` : title}
        onClick={() => setOpen(true)}
      />
      {open && (
        <Sheet title="Agent" onClose={() => setOpen(false)}>
          {options.length > 0 && (
            <Section title={`Options of ${title}`}>
              <List>
                {options.map((each) => (
                  <Row key={each.id} title={each.name} value={chosenName(each)} onClick={() => setOptionId(each.id)} />
                ))}
              </List>
            </Section>
          )}
          <Section title="Who answers" note="Another agent is told the last of what was said, and nothing else.">
            <AgentList agents={agents} value={conversation.agent} onChange={handOver} />
          </Section>
          {option && <OptionSheet conversation={conversation} option={option} onClose={() => setOptionId(undefined)} />}
        </Sheet>
      )}
    </>
  );
}

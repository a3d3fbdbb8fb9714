/** The choice of an agent in Settings. Where there is nothing to choose, it is left out. */
import type { IconNode } from "lucide";
import { agentTitle, useAgents } from "../agent/agents";
import type { Agent } from "../core/shapes.generated";
import { Select } from "../ui";
import { EditRow } from "../ui/editing";

function optionsOf(agents: Agent[], chosen: string): [name: string, title: string][] {
  const options = agents.map(({ name, title }): [string, string] => [name, title]);
  return !chosen || agents.some(({ name }) => name === chosen)
    ? options
    : [[chosen, `${chosen} (removed)`], ...options];
}

/** With `usual`, the choice may be left empty, and that is what it then reads. */
export function AgentField({ usual, ...bound }: { usual?: string; value: string; onValue(value: string): void }) {
  const options = optionsOf(useAgents(), bound.value);
  if (options.length < 2) return null;
  return <Select label="Agent" options={usual ? [["", usual], ...options] : options} {...bound} />;
}

interface AgentRowProps {
  icon?: IconNode;
  heading: string;
  value: string;
  onChange(name: string): unknown;
}

export function AgentRow({ icon, heading, value, onChange }: AgentRowProps) {
  const agents = useAgents();
  const options = optionsOf(agents, value);
  if (options.length < 2) return null;
  return (
    <EditRow
      icon={icon}
      title="Agent"
      value={agentTitle(agents, value)}
      heading={heading}
      initial={{ agent: value }}
      onSubmit={({ agent }) => onChange(agent)}
    >
      {(bind) => <Select label="Agent" options={options} {...bind("agent")} />}
    </EditRow>
  );
}

/** How new conversations begin, a turn's limits, and where the harness runs. */
import { useRef, useState } from "preact/hooks";
import { OWN_AGENT } from "../agent/agents";
import type { Mode } from "../agent/conversations";
import { ModelSheet } from "../chat/model";
import { MODES } from "../chat/options";
import { formatTokens } from "../chat/tokens";
import { ApiError, api } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import type { AgentPreferences } from "../core/shapes.generated";
import { Field, List, Loaded, Row, Section } from "../ui";
import { EditRow } from "../ui/editing";
import { Segments } from "../ui/segments";
import { AgentRow } from "./agent-field";

const PLACEMENTS = {
  guest: "The agent’s loop runs inside your machine, beside its tools.",
  host: "The agent’s loop runs on the server. Its commands and files are still in your machine.",
};

export function Agent() {
  const preferences = useResource(() => api.get<AgentPreferences>("/api/v1/agent"));
  const [choosingAt, setChoosingAt] = useState<string>();
  /** For each version whose save was refused, the one that the user was then told of. A second save replaces that. */
  const told = useRef(new Map<string, string>()).current;
  const change = async (seen: string, fields: Partial<AgentPreferences>) => {
    try {
      await api.patch("/api/v1/agent", { ...fields, version: told.get(seen) ?? seen });
      told.clear();
    } catch (error) {
      if (error instanceof ApiError && error.status === 409)
        told.set(seen, (await api.get<AgentPreferences>("/api/v1/agent")).version);
      throw error;
    } finally {
      await preferences.reload();
    }
  };
  const modes = Object.entries(MODES).map(([mode, { label }]): [Mode, string] => [mode as Mode, label]);
  return (
    <Loaded resource={preferences}>
      {({ placement, agent, mode, model, max_steps, max_tokens, version }) => (
        <>
          <Section title="Approval mode of new conversations" note={`${MODES[mode].detail}.`}>
            <Segments
              label="Approval mode"
              value={mode}
              options={modes}
              onValue={(chosen) => change(version, { mode: chosen })}
            />
          </Section>
          <List>
            <AgentRow
              heading="Agent of new conversations"
              value={agent}
              onChange={(chosen) => change(version, { agent: chosen })}
            />
            <Row title="Model" detail={model} value="Edit" onClick={() => setChoosingAt(version)} />
            <EditRow
              title="Limits of one turn"
              detail={`${count(max_steps, "step")} or ${formatTokens(max_tokens)} tokens`}
              value="Edit"
              heading="Limits of one turn"
              initial={{ steps: String(max_steps), tokens: String(max_tokens), version }}
              onSubmit={({ steps, tokens, version: seen }) =>
                change(seen, { max_steps: Number(steps), max_tokens: Number(tokens) })
              }
            >
              {(bind) => (
                <>
                  <Field label="Steps" type="number" min={1} max={100_000} {...bind("steps")} required />
                  <Field
                    label="Tokens"
                    type="number"
                    min={1}
                    max={1e9}
                    hint="At either limit the agent stops, until you tell it to continue."
                    {...bind("tokens")}
                    required
                  />
                </>
              )}
            </EditRow>
          </List>
          {agent !== OWN_AGENT && <p class="section-note">The model and the limits are for roost’s own agent.</p>}
          {choosingAt && (
            <ModelSheet
              title="Model of new conversations"
              current={model}
              onSave={(chosen) => change(choosingAt, { model: chosen })}
              onClose={() => setChoosingAt(undefined)}
            />
          )}
          <Section title="Where the harness runs" note={PLACEMENTS[placement]}>
            <Segments
              label="Where the harness runs"
              value={placement}
              options={[
                ["guest", "In your machine"],
                ["host", "On the server"],
              ]}
              onValue={(chosen) => change(version, { placement: chosen })}
            />
          </Section>
        </>
      )}
    </Loaded>
  );
}

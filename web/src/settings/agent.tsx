/** How new conversations begin, a turn's limits, and where the harness runs. */
import { MODES } from "../chat/options";
import { formatTokens } from "../chat/tokens";
import type { Mode, Preferences } from "../chat/types";
import { api } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import { Field, List, Loaded, Section, Select } from "../ui";
import { Segments } from "../ui/segments";
import { EditRow } from "./parts";

const OTHER = "";
const PLACEMENTS = {
  guest: "The agent’s loop runs inside your machine, beside its tools.",
  host: "The agent’s loop runs on the server. Its commands and files are still in your machine.",
};

export function Agent() {
  const preferences = useResource(() => api.get<Preferences>("/api/v1/agent"));
  const change = (fields: Partial<Preferences>) => api.patch("/api/v1/agent", fields).then(preferences.reload);
  const modes = Object.entries(MODES).map(([mode, { label }]): [Mode, string] => [mode as Mode, label]);
  return (
    <Loaded resource={preferences}>
      {({ placement, mode, model, models, max_steps, max_tokens }) => (
        <>
          <Section title="Approval mode of new conversations" note={`${MODES[mode].detail}.`}>
            <Segments
              label="Approval mode"
              value={mode}
              options={modes}
              onValue={(chosen) => change({ mode: chosen })}
            />
          </Section>
          <List>
            <EditRow
              title="Model"
              detail={model}
              value="Edit"
              heading="Model of new conversations"
              initial={{ listed: model, typed: "" }}
              onSubmit={({ listed, typed }) => change({ model: listed === OTHER ? typed.trim() : listed })}
            >
              {(bind, { listed }) => (
                <>
                  <Select
                    label="Model"
                    {...bind("listed")}
                    options={[...new Set([model, ...models, OTHER])].map((name) => [name, name || "Another…"])}
                  />
                  {listed === OTHER && <Field label="Its name" {...bind("typed")} verbatim required />}
                </>
              )}
            </EditRow>
            <EditRow
              title="Limits of one turn"
              detail={`${count(max_steps, "step")} or ${formatTokens(max_tokens)} tokens`}
              value="Edit"
              heading="Limits of one turn"
              initial={{ steps: String(max_steps), tokens: String(max_tokens) }}
              onSubmit={({ steps, tokens }) => change({ max_steps: Number(steps), max_tokens: Number(tokens) })}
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
          <Section title="Where the harness runs" note={PLACEMENTS[placement]}>
            <Segments
              label="Where the harness runs"
              value={placement}
              options={[
                ["guest", "In your machine"],
                ["host", "On the server"],
              ]}
              onValue={(chosen) => change({ placement: chosen })}
            />
          </Section>
        </>
      )}
    </Loaded>
  );
}

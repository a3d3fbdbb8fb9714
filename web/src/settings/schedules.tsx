/** Messages that the server sends to the agent at set times. */
import { Pause, Play } from "lucide";
import { OWN_AGENT } from "../agent/agents";
import { titleOf, useConversations } from "../agent/conversations";
import { MODES } from "../chat/options";
import { api } from "../core/api";
import { formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import type { Schedule } from "../core/shapes.generated";
import { Field, IconButton, List, Loaded, Section, Select, TextArea } from "../ui";
import { AddRow, EditRow, RemoveButton } from "../ui/editing";
import { AgentField } from "./agent-field";
import { ModeField } from "./mode-field";

const URL = "/api/v1/schedules";
const WHEN_HINT = "Also: mondays 6:30pm, every 2 hours, tomorrow 9am, in 20 minutes, 0 9 * * 1-5.";

function ScheduleRow({ schedule, onChanged }: { schedule: Schedule; onChanged(): unknown }) {
  const { id, when, text, paused, mode, agent, upcoming, time_zone } = schedule;
  const change = (fields: Partial<Schedule>) => api.patch(`${URL}/${id}`, fields).then(onChanged);
  const [first, ...later] = upcoming.map((moment) => formatMoment(moment, time_zone));
  const next = paused ? "Paused" : `Next: ${first}`;
  return (
    <EditRow
      title={text}
      detail={
        <>
          {when} · {MODES[mode].label}
          {agent !== OWN_AGENT && ` · ${agent}`}
          <br />
          {next}
          {later.length > 0 && (
            <>
              <br />
              Then: {later.join(" · ")}
            </>
          )}
        </>
      }
      actions={
        <>
          <IconButton
            icon={paused ? Play : Pause}
            label={`${paused ? "Resume" : "Pause"} “${when}”`}
            onClick={() => change({ paused: !paused })}
          />
          <RemoveButton
            name={`“${when}”`}
            verb="Delete"
            warning="The message is no longer sent."
            onRemove={() => api.delete(`${URL}/${id}`).then(onChanged)}
          />
        </>
      }
      heading="Edit the schedule"
      initial={{ when, text, mode, agent, seen: JSON.stringify({ when, text, mode, agent }) }}
      // Only what was changed in the form, so that another device's change to the rest holds.
      onSubmit={({ seen, ...values }) =>
        change(Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== JSON.parse(seen)[name])))
      }
    >
      {(bind) => (
        <>
          <Field label="When" hint={WHEN_HINT} {...bind("when")} required />
          <TextArea label="Message" {...bind("text")} required />
          <AgentField {...bind("agent")} />
          <ModeField {...bind("mode")} />
        </>
      )}
    </EditRow>
  );
}

export function Schedules() {
  const schedules = useResource(() => api.get<Schedule[]>(URL));
  const conversations = useConversations().data ?? [];
  const targets = conversations.map((each): [string, string] => [each.id, titleOf(each)]);
  return (
    <Loaded resource={schedules}>
      {(all) => (
        <Section
          note={`A schedule wakes your machine and sends the agent a message, with no device attached. Times are in ${all[0]?.time_zone.replaceAll("_", " ") ?? "your time zone"}.`}
        >
          <List>
            {all.map((schedule) => (
              <ScheduleRow key={schedule.id} schedule={schedule} onChanged={schedules.reload} />
            ))}
            <AddRow
              heading="Add a schedule"
              initial={{ when: "", text: "", target: "", mode: "", agent: "" }}
              onSubmit={({ target, mode, agent, ...rest }) =>
                api
                  .post(URL, { ...rest, conversation_id: target || null, mode: mode || null, agent: agent || null })
                  .then(schedules.reload)
              }
            >
              {(bind, { target }) => (
                <>
                  <Field
                    label="When"
                    placeholder="every weekday at 8"
                    hint={WHEN_HINT}
                    {...bind("when")}
                    required
                    autofocus
                  />
                  <TextArea
                    label="Message"
                    placeholder="Pull main, run the tests, and tell me what broke."
                    rows={3}
                    {...bind("text")}
                    required
                  />
                  <Select label="Send it to" options={[["", "A new conversation"], ...targets]} {...bind("target")} />
                  <AgentField
                    usual={target ? "As in that conversation" : "As in new conversations"}
                    {...bind("agent")}
                  />
                  <ModeField usual={target ? "As in that conversation" : "As in new conversations"} {...bind("mode")} />
                </>
              )}
            </AddRow>
          </List>
        </Section>
      )}
    </Loaded>
  );
}

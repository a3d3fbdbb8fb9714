/** Messages that the server sends to the agent at set times. */
import { Pause, Play } from "lucide";
import { titleOf, useConversations } from "../chat/conversations";
import { api } from "../core/api";
import { formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import { Field, IconButton, List, Loaded, Section, Select, TextArea } from "../ui";
import { AddRow, EditRow, RemoveButton } from "./parts";

const URL = "/api/v1/schedules";
const WHEN_HINT = "Also: every monday at 6:30pm, every 2 hours, tomorrow at 9, in 20 minutes.";

interface Schedule {
  id: string;
  when: string;
  text: string;
  paused: boolean;
  time_zone: string;
  next_at: number | null;
}

function ScheduleRow({ schedule, onChanged }: { schedule: Schedule; onChanged(): unknown }) {
  const { id, when, text, paused, next_at, time_zone } = schedule;
  const change = (fields: Partial<Schedule>) => api.patch(`${URL}/${id}`, fields).then(onChanged);
  const next = paused ? "Paused" : next_at ? `Next: ${formatMoment(next_at, time_zone)}` : "Done";
  return (
    <EditRow
      title={text}
      detail={
        <>
          {when}
          <br />
          {next}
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
      initial={{ when, text }}
      // Sending "in 20 minutes" again would start its count anew.
      onSubmit={(values) => change(values.when === when ? { text: values.text } : values)}
    >
      {(bind) => (
        <>
          <Field label="When" hint={WHEN_HINT} {...bind("when")} required />
          <TextArea label="Message" {...bind("text")} required />
        </>
      )}
    </EditRow>
  );
}

export function Schedules() {
  const schedules = useResource(() => api.get<Schedule[]>(URL), [], ["chat.conversation"]);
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
              initial={{ when: "", text: "", target: "" }}
              onSubmit={({ target, ...rest }) =>
                api.post(URL, { ...rest, conversation_id: target || null }).then(schedules.reload)
              }
            >
              {(bind) => (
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
                </>
              )}
            </AddRow>
          </List>
        </Section>
      )}
    </Loaded>
  );
}

/** Messages that the server sends to the agent at set times. */
import { Pause, Play } from "lucide";
import { useEffect } from "preact/hooks";
import { OWN_AGENT } from "../agent/agents";
import { titleOf, useConversations } from "../agent/conversations";
import { MODES, workplaceName } from "../chat/options";
import { api } from "../core/api";
import { formatMoment } from "../core/format";
import { machines } from "../core/machines";
import { useResource } from "../core/resource";
import type { Schedule } from "../core/shapes.generated";
import { Field, IconButton, List, Loaded, Section, Select, TextArea } from "../ui";
import { AddRow, EditRow, RemoveButton } from "../ui/editing";
import { AgentField } from "./agent-field";
import { MachineField } from "./machine-field";
import { ModeField } from "./mode-field";
import { LastRun } from "./schedule-run";

const URL = "/api/v1/schedules";
const WHEN_HINT = "Also: mondays 6:30pm, every 2 hours, tomorrow 9am, in 20 minutes, 0 9 * * 1-5.";

type Workplace = Record<"url" | "branch" | "setup", string>;
type Bind = (name: keyof Workplace) => { value: string; onValue(value: string): void };

const NO_REPOSITORY: Workplace = { url: "", branch: "", setup: "" };

function repositoryOf({ url, branch, setup }: Workplace): Workplace | null {
  return url.trim() ? { url, branch, setup } : null;
}

function RepositoryFields({ bind, hint }: { bind: Bind; hint: string }) {
  return (
    <>
      <Field label="Repository" placeholder="None, or owner/name" hint={hint} {...bind("url")} verbatim />
      {bind("url").value.trim() && (
        <>
          <Field label="Branch" placeholder="The default branch" {...bind("branch")} verbatim />
          <Field label="Setup command" placeholder=".roost/setup, if there is one" {...bind("setup")} verbatim />
        </>
      )}
    </>
  );
}

function ScheduleRow({ schedule, onChanged }: { schedule: Schedule; onChanged(): unknown }) {
  const { id, when, text, paused, mode, agent, repository, machine_id, upcoming, time_zone } = schedule;
  const shown = { when, text, mode, agent, ...NO_REPOSITORY, ...repository };
  const change = (fields: object) => api.patch(`${URL}/${id}`, fields).then(onChanged);
  const [first, ...later] = upcoming.map((moment) => formatMoment(moment, time_zone));
  const next = paused ? "Paused" : `Next: ${first}`;
  return (
    <EditRow
      title={text}
      detail={
        <>
          {when} · {MODES[mode].label}
          {agent !== OWN_AGENT && ` · ${agent}`}
          {machine_id && ` · in ${machines.value.find((each) => each.id === machine_id)?.name ?? "a removed machine"}`}
          {repository && ` · ${workplaceName({ repository })}`}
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
      initial={{ ...shown, seen: JSON.stringify(shown) }}
      // Only what was changed in the form, so that another device's change to the rest holds.
      onSubmit={({ seen, ...values }) => {
        const edits = Object.entries(values).filter(([name, value]) => value !== JSON.parse(seen)[name]);
        const { url, branch, setup, ...rest } = Object.fromEntries(edits);
        return change((url ?? branch ?? setup) === undefined ? rest : { ...rest, repository: repositoryOf(values) });
      }}
    >
      {(bind) => (
        <>
          <Field label="When" hint={WHEN_HINT} {...bind("when")} required />
          <TextArea label="Message" {...bind("text")} required />
          <RepositoryFields bind={bind} hint="A change here moves the schedule to a new conversation." />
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
  // A run's result changes with its conversation.
  const watched = conversations.filter(({ id }) => schedules.data?.some((each) => each.conversation_id === id));
  const progress = watched.map(({ id, state, last_seq }) => [id, state, state === "idle" && last_seq]).join();
  useEffect(() => void schedules.reload(), [progress]);
  return (
    <Loaded resource={schedules}>
      {(all) => (
        <Section
          note={`A schedule wakes your machine and sends the agent a message, with no device attached. Times are in ${all[0]?.time_zone.replaceAll("_", " ") ?? "your time zone"}.`}
        >
          {all.map((schedule) => (
            <List key={schedule.id}>
              <ScheduleRow schedule={schedule} onChanged={schedules.reload} />
              <LastRun schedule={schedule} onChanged={schedules.reload} />
            </List>
          ))}
          <List>
            <AddRow
              heading="Add a schedule"
              initial={{ when: "", text: "", target: "", mode: "", agent: "", machine: "", ...NO_REPOSITORY }}
              onSubmit={({ when, text, target, mode, agent, machine, ...workplace }) =>
                api
                  .post(URL, {
                    when,
                    text,
                    repository: target ? null : repositoryOf(workplace),
                    conversation_id: target || null,
                    machine: (!target && machine) || null,
                    mode: mode || null,
                    agent: agent || null,
                  })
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
                  {!target && <MachineField {...bind("machine")} />}
                  {!target && <RepositoryFields bind={bind} hint="Its clone is brought up to date before each run." />}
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

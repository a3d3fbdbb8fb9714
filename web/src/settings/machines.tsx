/** The user's hosted machines: making, forking and removing them. */
import { GitFork, GitMerge, Server, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { ForkSheet, removeMachine, sourceOf } from "../agent/fork";
import { api } from "../core/api";
import { choose, machines } from "../core/machines";
import { useResource } from "../core/resource";
import type { Checkpoint, MachineOffer, MachineView } from "../core/shapes.generated";
import { Field, IconButton, List, Loaded, Row, Section, Select } from "../ui";
import { AddRow, FormSheet } from "../ui/editing";
import { STATES } from "../ui/status";

const NAME = { label: "Name", maxLength: 64, verbatim: true, required: true, autofocus: true };
const pairs = (names: string[]) => names.map((name): [string, string] => [name, name]);

function ForkForm({ source: { id, name }, onClose }: { source: MachineView; onClose(): void }) {
  const { data = [] } = useResource(() => api.get<Checkpoint[]>("/api/v1/machine/checkpoints", { machine: id }), [id]);
  return (
    <FormSheet
      heading={`Fork ${name}`}
      submit="Fork"
      initial={{ name: "", checkpoint: "" }}
      onSubmit={({ name, checkpoint }) =>
        api.perform("/api/v1/machine/fork", { name, checkpoint: checkpoint || null }, { machine: id })
      }
      onClose={onClose}
    >
      {(bind) => (
        <>
          <Field {...NAME} placeholder="experiment" {...bind("name")} />
          <Select
            label="Copy"
            hint="It gets the files and no running program. Its services start when you say so."
            options={[["", "The files as they are now"], ...pairs(data.map((checkpoint) => checkpoint.name))]}
            {...bind("checkpoint")}
          />
        </>
      )}
    </FormSheet>
  );
}

function MachineRow({ machine }: { machine: MachineView }) {
  const [sheet, setSheet] = useState<"fork" | "merge">();
  const { name, own: primary, state, driver, forked_from, conversation_id, abilities } = machine;
  const origin = forked_from ? `fork of ${sourceOf(machine)?.name ?? "a removed machine"}` : driver;
  const close = () => setSheet(undefined);
  return (
    <Row
      icon={forked_from ? GitFork : Server}
      title={name}
      detail={[STATES[state][0], primary && "primary", origin].filter(Boolean).join(" · ")}
      to="/settings/machine"
      onClick={() => choose(machine)}
      actions={
        <>
          {conversation_id && <IconButton icon={GitMerge} label={`Merge ${name}`} onClick={() => setSheet("merge")} />}
          {abilities.checkpoints && !conversation_id && (
            <IconButton icon={GitFork} label={`Fork ${name}`} onClick={() => setSheet("fork")} />
          )}
          {!primary && <IconButton icon={Trash2} label={`Remove ${name}`} onClick={() => removeMachine(machine)} />}
          {sheet === "fork" && <ForkForm source={machine} onClose={close} />}
          {sheet === "merge" && <ForkSheet fork={machine} onClose={close} />}
        </>
      }
    />
  );
}

export function Machines() {
  const offer = useResource(() => api.get<MachineOffer>("/api/v1/hosted-machines/offer"));
  const hosted = machines.value.filter((each) => each.hosted);
  return (
    <Loaded resource={offer}>
      {({ max_machines, drivers, profiles }) => (
        <Section
          note={`You have ${hosted.length} of ${max_machines}. They share your memory, secrets and budget. To switch, tap the status at the top of any screen.`}
        >
          <List>
            {hosted.map((machine) => (
              <MachineRow key={machine.id} machine={machine} />
            ))}
            <AddRow
              heading="Create a machine"
              submit="Create"
              initial={{ name: "", driver: drivers[0] ?? "", profile: "" }}
              onSubmit={({ name, driver, profile }) =>
                api.post("/api/v1/hosted-machines", {
                  name,
                  driver,
                  profile: (driver !== "sandbox" && profile) || null,
                })
              }
            >
              {(bind, { driver }) => (
                <>
                  <Field {...NAME} placeholder="scratch" hint="It starts with a fresh disk." {...bind("name")} />
                  {drivers.length > 1 && <Select label="Driver" options={pairs(drivers)} {...bind("driver")} />}
                  {driver !== "sandbox" && (
                    <Select
                      label="Image profile"
                      options={[["", "As your primary machine"], ...pairs(profiles)]}
                      {...bind("profile")}
                    />
                  )}
                </>
              )}
            </AddRow>
          </List>
        </Section>
      )}
    </Loaded>
  );
}

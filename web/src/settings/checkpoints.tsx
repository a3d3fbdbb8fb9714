/** Copies of a machine's disk, to go back to. */
import { History } from "lucide";
import { api, type Query } from "../core/api";
import { formatBytes, formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import type { Checkpoint } from "../core/shapes.generated";
import { Field, IconButton, List, Loaded, Row, Section, toast } from "../ui";
import { AddRow, afterWarning, RemoveButton } from "../ui/editing";
import { askingOnLoss } from "../ui/losses";

const URL = "/api/v1/machine/checkpoints";

/** A sandbox and a container each go back to what they were. */
function driverChange(then: string, now: string): string {
  if (then === "sandbox" && now === "container") return " It becomes a sandbox again, without sudo or apt.";
  return then === "container" && now === "sandbox" ? " It becomes a container again." : "";
}

function formatSize(size: number, shared = 0): string {
  return shared ? `${formatBytes(size)}, ${formatBytes(size - shared)} new` : formatBytes(size);
}

export function Checkpoints({ machine, driver }: { machine: string; driver: string }) {
  const checkpoints = useResource(() => api.get<Checkpoint[]>(URL, { machine }), [machine]);
  const urlOf = (name: string) => `${URL}/${encodeURIComponent(name)}`;
  const rollBack = (name: string, takenOn: string) =>
    afterWarning(
      `Roll back to ${name}?`,
      `The machine turns off, and its files go back to how they were. Memory stays, and a checkpoint is taken first, so you can undo this.${driverChange(takenOn, driver)}`,
      "Roll back",
      async () => {
        const act = (query: Query) => api.perform(`${urlOf(name)}/rollback`, undefined, { machine, ...query });
        if (await askingOnLoss("Roll back", act)) toast(`Rolled back to ${name}`);
      },
    );
  return (
    <Section
      title="Checkpoints"
      note="A checkpoint is a copy of the machine’s disk. Take one before a risky change. roost takes its own before a rollback, a reset or a move, and keeps the latest three."
    >
      <Loaded resource={checkpoints}>
        {(all) => (
          <List>
            {all.map(({ name, created_at, size_bytes, shared_bytes, automatic, driver: takenOn }) => (
              <Row
                key={name}
                title={name}
                detail={[
                  formatRelative(created_at),
                  formatSize(size_bytes, shared_bytes),
                  ...(automatic ? ["automatic"] : []),
                ].join(" · ")}
                actions={
                  <>
                    <IconButton icon={History} label={`Roll back to ${name}`} onClick={() => rollBack(name, takenOn)} />
                    <RemoveButton
                      name={name}
                      verb="Delete"
                      warning="You can no longer roll back to it."
                      onRemove={() => api.delete(urlOf(name), { machine })}
                    />
                  </>
                }
              />
            ))}
            <AddRow
              heading="Take a checkpoint"
              submit="Take it"
              initial={{ name: "" }}
              onSubmit={({ name }) => api.perform(URL, { name: name.trim() }, { machine })}
            >
              {(bind) => (
                <Field
                  label="Name"
                  placeholder="before the upgrade"
                  maxLength={64}
                  {...bind("name")}
                  required
                  autofocus
                />
              )}
            </AddRow>
          </List>
        )}
      </Loaded>
    </Section>
  );
}

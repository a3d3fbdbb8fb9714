/** Every user's machines, their resources, and the host's RAM. */
import { Laptop, Server } from "lucide";
import { api } from "../../core/api";
import { useResource } from "../../core/resource";
import type { HostView, UserMachine } from "../../core/shapes.generated";
import { Badge, Field, List, Loaded, Progress, Row, Section } from "../../ui";
import { type Editing, EditRow } from "../../ui/editing";
import { STATES } from "../../ui/status";
import { formatRam, formatResources } from "../resources";
import { MoveButton } from "./move";

function MachineRow({
  machine,
  drivers,
  onChanged,
}: {
  machine: UserMachine;
  drivers: string[];
  onChanged(): unknown;
}) {
  const {
    id,
    user_id,
    user_name,
    name,
    own: primary,
    hosted,
    driver,
    state,
    resources,
    idle_seconds,
    max_machines,
  } = machine;
  const mark = <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge>;
  const title = primary ? user_name : `${user_name} · ${name}`;
  if (!hosted) return <Row icon={Laptop} title={title} detail={driver} value={mark} />;
  const initial = Object.fromEntries(
    Object.entries({ ...resources, idle_seconds, max_machines }).map(([field, now]) => [field, String(now)]),
  );
  // Only what was edited is sent, so that the rest goes on following the server's settings.
  const save: Editing<Record<string, string>>["onSubmit"] = (values, seen) => {
    const edited = Object.entries(values).filter(([field, text]) => text !== seen.initial[field]);
    const change = edited.map(([field, text]) => [field, !text ? null : field === "profile" ? text : Number(text)]);
    return api.patch(`/api/v1/admin/machines/${user_id}`, Object.fromEntries(change), { machine: id }).then(onChanged);
  };
  return (
    <EditRow
      icon={Server}
      title={title}
      detail={
        <>
          {driver}
          <br />
          {formatResources(resources)}
        </>
      }
      value={mark}
      actions={<MoveButton machine={machine} drivers={drivers} />}
      heading={`Resources for ${title}`}
      initial={initial}
      onSubmit={save}
    >
      {(bind) => (
        <>
          <p class="muted small">
            An empty field goes back to the server’s setting. All but the idle time apply at the next restart.
          </p>
          <Field label="CPUs" type="number" min={1} max={32} {...bind("vcpus")} />
          <Field label="RAM in MiB" type="number" min={128} {...bind("memory_mib")} />
          <Field label="Disk in GiB" type="number" min={1} {...bind("disk_gib")} />
          <Field label="Idle seconds before sleep" type="number" min={1} step="any" {...bind("idle_seconds")} />
          <Field label="Image profile" {...bind("profile")} verbatim />
          {primary && <Field label="Most machines" type="number" min={1} max={256} {...bind("max_machines")} />}
        </>
      )}
    </EditRow>
  );
}

export function Host() {
  const host = useResource(() => api.get<HostView>("/api/v1/admin/machines"));
  return (
    <Loaded resource={host}>
      {({ driver, memory_budget_mib: budget, memory_used_mib: used, machines, drivers }) => (
        <>
          <div class="card summary">
            <div>
              <p class="summary-figure">
                {formatRam(used)} of {formatRam(budget)}
              </p>
              <p class="muted small">RAM given to running machines</p>
            </div>
            <Progress value={budget ? used / budget : 0} label="RAM in use" />
          </div>
          <Section
            note={`New machines run on ${driver}. Tap one to change its resources, or its arrows to move it to another driver.`}
          >
            <List>
              {machines.map((machine) => (
                <MachineRow key={machine.id} machine={machine} drivers={drivers} onChanged={host.reload} />
              ))}
            </List>
          </Section>
        </>
      )}
    </Loaded>
  );
}

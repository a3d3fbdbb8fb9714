/** The programs that a machine keeps running: the list, and each one with its log. */
import { AppWindow, ExternalLink, Play, RotateCw, Square, Trash2 } from "lucide";
import { api } from "../core/api";
import { machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, placeOf, type ScreenProps } from "../core/router";
import type { ServiceView } from "../core/shapes.generated";
import { openPreview } from "../previews/open";
import { Badge, Banner, Button, Field, Icon, List, Loaded, Row, Section, type Tone } from "../ui";
import { AddRow, afterWarning } from "../ui/editing";
import { ServiceLog } from "./service-log";

const URL = "/api/v1/services";

const STATES: Record<ServiceView["state"], [label: string, tone: Tone]> = {
  starting: ["Starting", "warn"],
  running: ["Running", "ok"],
  restarting: ["Crashed", "danger"],
  stopping: ["Stopping", "warn"],
  stopped: ["Stopped", "plain"],
  asleep: ["Asleep", "plain"],
  off: ["Off", "plain"],
};

function State({ state }: Pick<ServiceView, "state">) {
  const [label, tone] = STATES[state];
  return <Badge tone={tone}>{label}</Badge>;
}

function history({ state, restarts, exit_status }: ServiceView): string {
  if (!restarts) return "";
  const ends = restarts === 1 ? "once," : `${restarts} times, last`;
  const next = state === "restarting" ? " It starts again after a pause." : "";
  return `It has ended ${ends} with status ${exit_status}.${next}`;
}

function Service({ service, machine }: { service: ServiceView; machine?: string }) {
  const { name, command, cwd, state, ports } = service;
  const url = `${URL}/${encodeURIComponent(name)}`;
  const order = (verb: string) => api.post(`${url}/${verb}`, undefined, { machine });
  const remove = () =>
    afterWarning(`Remove ${name}?`, "It ends, and its log is deleted. Its files stay.", "Remove", async () => {
      await api.delete(url, { machine });
      navigate(placeOf("settings", "services"), { replace: true });
    });
  return (
    <>
      <div class="card summary">
        <div class="summary-head">
          <h2 class="truncate">{name}</h2>
          <State state={state} />
        </div>
        <p class="mono small plain">{command}</p>
        <p class="muted small plain">
          In {cwd === "~" ? "your home folder" : cwd}. {history(service)}
        </p>
        <div class="cluster">
          {state === "stopped" ? (
            <Button key="start" icon={Play} onClick={() => order("start")}>
              Start
            </Button>
          ) : (
            <>
              <Button key="restart" icon={RotateCw} onClick={() => order("restart")}>
                Restart
              </Button>
              <Button key="stop" icon={Square} onClick={() => order("stop")}>
                Stop
              </Button>
            </>
          )}
        </div>
      </div>
      <ServiceLog url={url} machine={machine} />
      <List>
        {ports.map((port) => (
          <Row
            key={port}
            icon={AppWindow}
            title={`Open port ${port}`}
            value={<Icon of={ExternalLink} size={18} />}
            onClick={() => openPreview(machine, port)}
          />
        ))}
        <Row icon={Trash2} title="Remove this service" onClick={remove} danger />
      </List>
    </>
  );
}

function All({ services, machine }: { services: ServiceView[]; machine?: string }) {
  const add = ({ name, command, cwd }: Record<"name" | "command" | "cwd", string>) =>
    api.post(URL, { name: name.trim(), command, cwd: cwd.trim() }, { machine });
  return (
    <Section note="A service comes back after a crash and a boot. A visit to its port wakes the machine and waits for it.">
      <List>
        {services.map(({ name, command, state }) => (
          <Row
            key={name}
            title={name}
            detail={<span class="mono">{command}</span>}
            value={<State state={state} />}
            to={placeOf("settings", "services", name)}
          />
        ))}
        <AddRow heading="Add a service" initial={{ name: "", command: "", cwd: "~" }} onSubmit={add}>
          {(bind) => (
            <>
              <Field label="Name" placeholder="web" {...bind("name")} verbatim required autofocus />
              <Field
                label="Command"
                placeholder="npm run dev"
                hint="A line for bash. It must stay in the foreground."
                {...bind("command")}
                verbatim
                required
              />
              <Field label="Folder" {...bind("cwd")} verbatim />
            </>
          )}
        </AddRow>
      </List>
    </Section>
  );
}

export function Services({ path: [name] }: ScreenProps) {
  const machine = machineParam.value;
  const services = useResource(() => api.get<ServiceView[]>(URL, { machine }), [machine]);
  return (
    <Loaded resource={services}>
      {(all) => {
        if (!name) return <All services={all} machine={machine} />;
        const service = all.find((each) => each.name === name);
        return service ? <Service service={service} machine={machine} /> : <Banner>There is no such service.</Banner>;
      }}
    </Loaded>
  );
}

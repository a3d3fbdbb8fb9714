/** The pill that shows the connection and the machine's state, and the sheet that explains it and picks a machine. */
import { Check, GitFork, Laptop, Layers, Server, Settings } from "lucide";
import { useState } from "preact/hooks";
import { connection, refusal } from "../core/feed";
import { choose, inMachine, machine, machines } from "../core/machines";
import type { MachineView } from "../core/shapes.generated";
import { Icon } from "./icon";
import { List, Row } from "./list";
import { Sheet } from "./sheet";
import { Banner, type Tone } from "./state";

export const SANDBOX_NOTICE = "This machine is a sandbox: it shares the host’s kernel and has no sudo or apt.";

export const STATES: Record<MachineView["state"], [label: string, tone: Tone]> = {
  off: ["Off", "plain"],
  waking: ["Waking", "warn"],
  awake: ["Awake", "ok"],
  sleeping: ["Sleeping", "plain"],
  asleep: ["Asleep", "plain"],
  failed: ["Failed", "danger"],
};

function summary(shown: MachineView | undefined): [label: string, tone: Tone] {
  if (refusal.value) return ["No access", "danger"];
  if (connection.value === "offline") return ["Offline", "danger"];
  if (connection.value === "connecting" || !shown) return ["Connecting", "warn"];
  return STATES[shown.state];
}

export function StatusPill({ label, tone }: { label: string; tone: Tone }) {
  return (
    <span class={`status-pill tone-${tone}`} role="status">
      {label}
    </span>
  );
}

function MachineSheet({ shown, onClose }: { shown?: MachineView; onClose(): void }) {
  const pick = (chosen: MachineView) => {
    choose(chosen);
    onClose();
  };
  const settings = shown === machine.value ? "/settings/machine" : inMachine(shown?.id, "/settings/machine");
  const several = machines.value.length > 1;
  return (
    <Sheet title={several ? "Machines" : "Machine"} onClose={onClose}>
      {connection.value === "offline" && (
        <Banner tone="danger">
          {refusal.value || "The server cannot be reached."} roost keeps trying, and your drafts are safe.
        </Banner>
      )}
      <List>
        {machines.value.map((each) => (
          <Row
            key={each.id}
            icon={each.forked_from ? GitFork : each.hosted ? Server : Laptop}
            title={each.name}
            detail={[STATES[each.state][0], each.reason, each.driver].filter(Boolean).join(" · ")}
            value={several && each === machine.value ? <Icon of={Check} /> : undefined}
            onClick={several ? () => pick(each) : undefined}
          />
        ))}
        <Row icon={Settings} title="Machine settings" to={settings} onClick={onClose} />
        <Row icon={Layers} title="Create, fork or remove" to="/settings/machines" onClick={onClose} />
      </List>
      {shown?.driver === "sandbox" && (
        <Banner>
          {SANDBOX_NOTICE} {shown.upgradable && "You can upgrade it in its settings."}
        </Banner>
      )}
    </Sheet>
  );
}

/** `of` takes the place of the chosen machine, on a screen that belongs to another. */
export function Status({ of: shown = machine.value }: { of?: MachineView }) {
  const [open, setOpen] = useState(false);
  const [state, tone] = summary(shown);
  const label = shown && !shown.own ? `${shown.name} · ${state}` : state;
  return (
    <>
      <button type="button" class="status" aria-label={`Machine: ${label}`} onClick={() => setOpen(true)}>
        <StatusPill label={label} tone={tone} />
      </button>
      {open && <MachineSheet shown={shown} onClose={() => setOpen(false)} />}
    </>
  );
}

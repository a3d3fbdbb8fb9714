/** The machine: its state and why, sleeping and waking, what it can do, and starting afresh. */
import { Coffee, Moon, Power, RotateCcw, RotateCw, Sun, Trash2 } from "lucide";
import { removeMachine } from "../agent/fork";
import { api, type Query } from "../core/api";
import { machine as chosen, machines } from "../core/machines";
import type { MachineView } from "../core/shapes.generated";
import { Badge, Banner, Button, confirm, List, Loading, Row, Section, SwitchRow, toast } from "../ui";
import { afterWarning } from "../ui/editing";
import { askingOnLoss } from "../ui/losses";
import { STATES } from "../ui/status";
import { Checkpoints } from "./checkpoints";
import { formatIdle, formatResources } from "./resources";

const PROGRAMS_END = "Running programs end. Your files and conversations stay.";

const EXPLANATIONS: Record<MachineView["state"], string> = {
  off: "It boots at your next message or keystroke.",
  waking: "It will be ready in a moment.",
  awake: "It is running.",
  sleeping: "It is going to sleep.",
  asleep: "Its programs are paused, and carry on at your next message or keystroke.",
  failed: "Your next message or keystroke tries again.",
};

function Abilities({ abilities }: Pick<MachineView, "abilities">) {
  const { isolated, sudo, sleeps, snapshots, agent } = abilities;
  return (
    <Section title="Abilities">
      <List>
        <Row title="Kernel" value={isolated ? "Its own" : "Shared with the host"} />
        <Row title="sudo and apt" value={sudo ? "Yes" : "No"} />
        <Row title="Sleep" value={snapshots ? "Saved to disk" : sleeps ? "Frozen in RAM" : "No"} />
        <Row title="Runs the agent" value={agent ? "Yes" : "No"} />
      </List>
    </Section>
  );
}

function Upgrade({ id, upgrading }: Pick<MachineView, "id" | "upgrading">) {
  const move = async (query: Query) => {
    const after = await api.perform<MachineView>("/api/v1/machine/upgrade", undefined, { machine: id, ...query });
    if (after.abilities.sudo) toast("The machine has sudo and apt now.");
  };
  const upgrade = async () => {
    const body =
      "It becomes Debian with sudo and apt. Running programs end. Your home folder, conversations and memory stay.";
    if (await confirm({ title: "Upgrade the machine?", body, action: "Upgrade" })) await askingOnLoss("Upgrade", move);
  };
  if (upgrading) {
    return <Banner tone="accent">Upgrading. The first time takes minutes, and you can leave this page.</Banner>;
  }
  return (
    <Banner
      tone="accent"
      action={
        <Button kind="quiet" onClick={upgrade}>
          Upgrade
        </Button>
      }
    >
      Get sudo and apt, and keep your home folder.
    </Banner>
  );
}

export function MachineSettings() {
  const machine = machines.value.find(({ id }) => id === chosen.value?.id);
  if (!machine) return <Loading />;
  const { id, name, own: primary, hosted, state, reason, notice, abilities, driver } = machine;
  const act = (action: string, body?: object) => api.post(`/api/v1/machine/${action}`, body, { machine: id });
  const change = (body: object) => api.patch("/api/v1/machine", body, { machine: id });
  const it = machines.value.length > 1 ? name : "the machine";
  const restart = () => afterWarning(`Restart ${it}?`, PROGRAMS_END, "Restart", () => act("restart"));
  const turnOff = () => afterWarning(`Turn ${it} off?`, PROGRAMS_END, "Turn off", () => act("sleep", { cold: true }));
  const reset = () =>
    afterWarning(
      `Reset ${it}?`,
      "Every file and installed program in it is erased. Conversations, memory and checkpoints stay, and one more is taken first, so you can undo this.",
      "Erase and reset",
      () =>
        askingOnLoss("Reset", (query) => api.perform("/api/v1/machine/reset", undefined, { machine: id, ...query })),
    );
  const running = state === "awake" || state === "waking";
  return (
    <>
      {machine.outdated && (
        <Banner
          tone="accent"
          action={
            <Button kind="quiet" onClick={restart}>
              Restart
            </Button>
          }
        >
          A restart gives this machine a newer roost or its new resources.
        </Banner>
      )}
      {machine.upgradable && <Upgrade id={id} upgrading={machine.upgrading} />}
      {notice && (
        <Banner
          tone="warn"
          action={
            <Button kind="quiet" onClick={() => change({ notice: null })}>
              Dismiss
            </Button>
          }
        >
          {notice}
        </Banner>
      )}
      <section class="card summary" aria-label="State">
        <div>
          <div class="summary-head">
            <h2 class="truncate">{primary ? "Your machine" : name}</h2>
            <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge>
          </div>
          <p class="muted small">{hosted ? `${driver} · ${formatResources(machine.resources)}` : driver}</p>
        </div>
        <p class="plain">{reason || EXPLANATIONS[state]}</p>
        {hosted && (
          <div class="cluster">
            {!running && (
              <Button key="wake" kind="primary" icon={Sun} onClick={() => act("wake")}>
                Wake
              </Button>
            )}
            {running && abilities.sleeps && (
              <Button key="sleep" icon={Moon} onClick={() => act("sleep", { cold: false })}>
                Sleep
              </Button>
            )}
          </div>
        )}
      </section>
      {abilities.sleeps && (
        <List>
          <SwitchRow
            icon={Coffee}
            title="Keep awake"
            detail={`Otherwise it sleeps after ${formatIdle(machine.idle_seconds)} without use`}
            checked={machine.keep_awake}
            onChange={(on) => change({ keep_awake: on })}
          />
        </List>
      )}
      {abilities.checkpoints && <Checkpoints machine={id} driver={driver} />}
      <Abilities abilities={abilities} />
      {hosted && (
        <List>
          <Row icon={RotateCw} title="Restart" onClick={restart} />
          {state !== "off" && <Row icon={Power} title="Turn off" onClick={turnOff} />}
          <Row icon={RotateCcw} title="Reset" danger onClick={reset} />
          {!primary && <Row icon={Trash2} title="Remove" danger onClick={() => removeMachine(machine)} />}
        </List>
      )}
    </>
  );
}

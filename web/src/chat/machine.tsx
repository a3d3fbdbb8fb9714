/** Which machine a conversation works in: choosing that for a new one, and reviewing a fork's work. */
import { Check, GitFork, Server } from "lucide";
import { useState } from "preact/hooks";
import { ForkSheet } from "../agent/fork";
import { choose, machines } from "../core/machines";
import type { MachineView } from "../core/shapes.generated";
import { Banner, Button, Icon, List, Row, Sheet, SwitchRow } from "../ui";
import { Chip } from "./options";

interface ChoiceProps {
  machine: MachineView;
  fork: boolean;
  onFork(fork: boolean): void;
}

export function NewMachineChip({ machine, fork, onFork }: ChoiceProps) {
  const [open, setOpen] = useState(false);
  const able = machines.value.filter(({ abilities }) => abilities.agent);
  if (able.length < 2 && !machine.abilities.checkpoints) return null;
  return (
    <>
      <Chip
        icon={fork ? GitFork : Server}
        name="Works in"
        label={fork ? `A fork of ${machine.name}` : machine.name}
        onClick={() => setOpen(true)}
      />
      {open && (
        <Sheet title="Where the agent works" onClose={() => setOpen(false)}>
          {machine.abilities.checkpoints && (
            <List>
              <SwitchRow
                icon={GitFork}
                title="In a fork of its own"
                detail={`A copy of ${machine.name}. Afterwards you merge its work, or drop it.`}
                checked={fork}
                onChange={onFork}
              />
            </List>
          )}
          <List>
            {able.map((each) => (
              <Row
                key={each.id}
                icon={each.forked_from ? GitFork : Server}
                title={each.name}
                value={each.id === machine.id ? <Icon of={Check} /> : undefined}
                onClick={() => choose(each)}
              />
            ))}
          </List>
        </Sheet>
      )}
    </>
  );
}

/** Above the composer of a conversation that works in a fork, or whose machine is gone. */
export function MachineNotice({ machineId }: { machineId: string }) {
  const [open, setOpen] = useState(false);
  const machine = machines.value.find(({ id }) => id === machineId);
  if (!machine) {
    return machines.value.length ? <Banner>Its machine was removed, so this conversation cannot go on.</Banner> : null;
  }
  if (!machine.conversation_id) return null;
  return (
    <>
      <Banner
        action={
          <Button kind="quiet" onClick={() => setOpen(true)}>
            Merge or drop
          </Button>
        }
      >
        It works in a fork.
      </Banner>
      {open && <ForkSheet fork={machine} onClose={() => setOpen(false)} />}
    </>
  );
}

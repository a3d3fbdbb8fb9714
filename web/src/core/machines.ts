/** The user's machines, their live state, and which one the terminal and files show. */
import { computed, signal } from "@preact/signals";
import { withQuery } from "./api";
import { followAnswer } from "./feed";
import type { MachineView } from "./shapes.generated";
import { stored } from "./stored";

/** The primary machine comes first. */
export const machines = signal<MachineView[]>([]);
/** Each tab has its own, or a switch in one would send the keys typed in another to a different machine. */
export const chosenMachineId = stored<string | null>("machine", null, { perTab: true });

export const machine = computed(
  () => machines.value.find(({ id }) => id === chosenMachineId.value) ?? machines.value[0],
);

/** The `?machine=` value for the chosen machine; undefined for the primary one. */
export const machineParam = computed(() => chosenMachineId.value ?? undefined);

export function choose({ id, own: primary }: MachineView): void {
  chosenMachineId.value = primary ? null : id;
}

/** A link to a place that first chooses a machine. No id is the primary one. */
export function inMachine(id: string | null | undefined, place: string): string {
  return withQuery(place, { machine: id ?? "" });
}

/** Keeps `machines` current until the returned function is called. */
export function followMachines(): () => void {
  const take = (listed: MachineView[]) => {
    machines.value = listed;
    if (!listed.some(({ id }) => id === chosenMachineId.value)) chosenMachineId.value = null;
  };
  const stop = followAnswer("/api/v1/machines", take, ["/api/v1/machine"]);
  return () => {
    stop();
    machines.value = [];
  };
}

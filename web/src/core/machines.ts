/** The user's machines, their live state, and which one the terminal and files show. */
import { computed, signal } from "@preact/signals";
import { api } from "./api";
import { feedEpoch, onFeed } from "./feed";
import { stored } from "./stored";

export interface Machine {
  id: string;
  name: string;
  driver: string;
  state: "off" | "waking" | "awake" | "sleeping" | "asleep" | "failed";
  reason: string | null;
  /** Why programs that were running are gone. */
  notice: string | null;
  own: boolean;
  abilities: Partial<Record<string, boolean>>;
}

/** The user's own machine comes first. */
export const machines = signal<Machine[]>([]);
export const chosenMachineId = stored<string | null>("machine", null);

export const machine = computed(
  () => machines.value.find(({ id }) => id === chosenMachineId.value) ?? machines.value[0],
);

/** The `?machine=` value for the chosen machine; undefined for the user's own. */
export const machineParam = computed(() => chosenMachineId.value ?? undefined);

/** Keeps `machines` current until the returned function is called. */
export function followMachines(): () => void {
  let started = 0;
  const reload = async () => {
    const attempt = ++started;
    const listed = await api.get<Machine[]>("/api/v1/machines").catch(() => null);
    if (!listed || attempt !== started) return;
    machines.value = listed;
    if (!listed.some(({ id }) => id === chosenMachineId.value)) chosenMachineId.value = null;
  };
  const stops = [feedEpoch.subscribe(reload), onFeed("machine.", reload)];
  return () => {
    for (const stop of stops) stop();
    machines.value = [];
  };
}

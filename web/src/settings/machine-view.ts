/** Everything that the server says about a machine. The shell's own list has these fields, and names only some. */
import { computed } from "@preact/signals";
import { type Machine, machines } from "../core/machines";

export interface Resources {
  vcpus: number;
  memory_mib: number;
  disk_gib: number;
  profile: string;
}

export interface MachineView extends Machine {
  abilities: Record<"sleeps" | "snapshots" | "checkpoints" | "isolated" | "sudo" | "agent" | "local", boolean>;
  keep_awake: boolean;
  outdated: boolean;
  resources: Resources;
  idle_seconds: number;
}

export const machineViews = computed(() => machines.value as MachineView[]);

export function formatMemory(mib: number): string {
  return mib < 1024 ? `${mib} MiB` : `${Number((mib / 1024).toFixed(1))} GiB`;
}

export function formatResources({ vcpus, memory_mib, disk_gib }: Resources): string {
  return `${vcpus} ${vcpus === 1 ? "CPU" : "CPUs"} · ${formatMemory(memory_mib)} RAM · ${disk_gib} GiB disk`;
}

export function formatIdle(seconds: number): string {
  const [amount, unit] =
    seconds < 120 ? [seconds, "seconds"] : seconds < 7200 ? [seconds / 60, "minutes"] : [seconds / 3600, "hours"];
  return `${Math.round(amount)} ${unit}`;
}

/** A machine's size and idle time as people read them. */
import { count } from "../core/format";
import type { Resources } from "../core/shapes.generated";

export function formatRam(mib: number): string {
  return mib < 1024 ? `${mib} MiB` : `${Number((mib / 1024).toFixed(1))} GiB`;
}

export function formatResources({ vcpus, memory_mib, disk_gib }: Resources): string {
  return `${count(vcpus, "CPU")} · ${formatRam(memory_mib)} RAM · ${disk_gib} GiB disk`;
}

export function formatIdle(seconds: number): string {
  const [amount, unit] =
    seconds < 120 ? [seconds, "seconds"] : seconds < 7200 ? [seconds / 60, "minutes"] : [seconds / 3600, "hours"];
  return `${Math.round(amount)} ${unit}`;
}

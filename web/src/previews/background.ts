/** Offers a port as a link when it starts listening. */
import { onFeed } from "../core/feed";
import { inMachine, machine, machines } from "../core/machines";
import { navigate, place } from "../core/router";
import type { PortsChanged } from "../core/shapes.generated";
import { toast } from "../ui/toast";
import { openPreview } from "./open";

/** From here up, Linux picks the ports. They are mostly tools talking among themselves, so they are only listed. */
const FIRST_EPHEMERAL_PORT = 32_768;

function offer({ machine_id, ports, opened }: PortsChanged): void {
  const [first, ...more] = ports.filter(({ port }) => opened.includes(port) && port < FIRST_EPHEMERAL_PORT);
  const isChosen = machine_id === machine.value?.id;
  if (!first || (isChosen && place.value === "/previews")) return;
  const other = machines.value.find(({ id }) => !isChosen && id === machine_id);
  const where = other ? ` in ${other.name}` : "";
  if (more.length) {
    const action = { label: "Show", run: () => navigate(inMachine(machine_id, "/previews")) };
    toast(`${more.length + 1} ports started listening${where}`, { key: "ports", action });
  } else {
    const action = { label: "Open", run: () => openPreview(machine_id, first.port) };
    toast(`${first.program || "A program"} is listening on port ${first.port}${where}`, { key: "ports", action });
  }
}

export function start(): () => void {
  return onFeed("ports.changed", offer);
}

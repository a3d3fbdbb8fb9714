/** The choice of the machine that an agent works in, in Settings. Where there is nothing to choose, it is left out. */
import { Server } from "lucide";
import { machines } from "../core/machines";
import { Select } from "../ui";
import { EditRow } from "../ui/editing";

function optionsOf(chosen: string): [id: string, name: string][] {
  const able = machines.value.filter(({ abilities }) => abilities.agent);
  const options = able.map(({ id, name, own: primary }): [string, string] => [primary ? "" : id, name]);
  return options.some(([id]) => id === chosen) || !chosen ? options : [[chosen, "A removed machine"], ...options];
}

/** The empty value is the primary machine. */
export function MachineField(bound: { value: string; onValue(value: string): void }) {
  const options = optionsOf(bound.value);
  return options.length < 2 ? null : <Select label="Machine" options={options} {...bound} />;
}

export function MachineRow({
  heading,
  value,
  onChange,
}: {
  heading: string;
  value: string;
  onChange(id?: string): unknown;
}) {
  const options = optionsOf(value);
  if (options.length < 2) return null;
  return (
    <EditRow
      icon={Server}
      title="Machine"
      value={options.find(([id]) => id === value)?.[1]}
      heading={heading}
      initial={{ machine: value }}
      onSubmit={({ machine }) => onChange(machine || machines.value[0]?.id)}
    >
      {(bind) => <Select label="Machine" options={options} {...bind("machine")} />}
    </EditRow>
  );
}

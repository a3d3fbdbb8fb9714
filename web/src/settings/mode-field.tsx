/** The choice of what needs approval in the turns that a schedule or the webhook starts. */
import type { Mode } from "../agent/conversations";
import { MODES } from "../chat/options";
import { Select } from "../ui";

const CHOICES = Object.entries(MODES).map(([mode, { label }]): [string, string] => [mode, label]);

/** With `usual`, the choice may be left empty, and that is what it then reads. */
export function ModeField({ usual, ...bound }: { usual?: string; value: string; onValue(value: string): void }) {
  const detail = MODES[bound.value as Mode]?.detail;
  return (
    <Select
      label="Approval mode"
      options={usual ? [["", usual], ...CHOICES] : CHOICES}
      hint={detail && `${detail}. This holds for its whole conversation.`}
      {...bound}
    />
  );
}

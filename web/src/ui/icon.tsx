/** Draws one of Lucide's icons: `import { Plus } from "lucide"`, then `<Icon of={Plus} />`. */
import type { IconNode } from "lucide";
import { h } from "preact";

export function Icon({ of, size = 20 }: { of: IconNode; size?: number }) {
  return (
    <svg class="icon" width={size} height={size} viewBox="0 0 24 24" aria-hidden="true">
      {of.map(([tag, attributes]) => h(tag, attributes))}
    </svg>
  );
}

/** Labelled when it stands alone; without a label it is decoration. */
export function Spinner({ label }: { label?: string }) {
  return label ? <span class="spinner" role="status" aria-label={label} /> : <span class="spinner" />;
}

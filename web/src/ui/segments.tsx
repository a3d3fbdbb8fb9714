/** A choice between a few options that are all in view. */
import { useAction } from "./button";
import "./segments.css";

interface SegmentsProps<T> {
  label: string;
  value: T;
  options: [value: T, label: string][];
  onValue(value: T): unknown;
}

export function Segments<T extends string>({ label, value, options, onValue }: SegmentsProps<T>) {
  const [choose, busy] = useAction(onValue);
  return (
    <fieldset class="segments" aria-label={label} aria-busy={busy}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => choose(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

/** Shows, in a form, what another device has saved since the form was opened. */
import { Button } from "./button";
import { Banner } from "./state";

interface ChangedProps {
  /** The form's field for the version that it was made from. */
  seen: { value: string; onValue(value: string): void };
  current: string;
  /** What is saved now. */
  summary: string;
}

export function ChangedElsewhere({ seen, current, summary }: ChangedProps) {
  if (seen.value === current) return null;
  return (
    <>
      <Banner tone="warn">This was changed elsewhere. {summary}</Banner>
      <Button key={current} careful wide onClick={() => seen.onValue(current)}>
        Go on with what I typed
      </Button>
    </>
  );
}

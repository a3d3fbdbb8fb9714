/** What came of a schedule's last run, and the button that runs it now. */
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { placeOf } from "../core/router";
import type { Schedule, ScheduleResult } from "../core/shapes.generated";
import { Badge, Button, Row } from "../ui";
import type { Tone } from "../ui/state";

const STATES: Record<ScheduleResult["state"], [label: string, tone: Tone]> = {
  done: ["Done", "ok"],
  working: ["Working", "plain"],
  waiting: ["Needs you", "warn"],
  stopped: ["Stopped", "plain"],
  limit: ["Reached a limit", "warn"],
  refused: ["Declined", "warn"],
  failed: ["Failed", "danger"],
  not_sent: ["Not sent", "danger"],
};

export function LastRun({ schedule, onChanged }: { schedule: Schedule; onChanged(): unknown }) {
  const { id, conversation_id, last_at, last_result } = schedule;
  const going = last_result?.state === "working" || last_result?.state === "waiting";
  const run = !going && (
    <Button onClick={() => api.post(`/api/v1/schedules/${id}/run`).then(onChanged)}>Run now</Button>
  );
  if (!last_result) return <Row title={last_at ? `Ran ${formatRelative(last_at)}` : "Not run yet"} actions={run} />;
  const [label, tone] = STATES[last_result.state];
  return (
    <Row
      title={
        <>
          <Badge tone={tone}>{label}</Badge> {formatRelative(last_result.at)}
        </>
      }
      detail={last_result.summary}
      to={conversation_id ? placeOf("chat", conversation_id) : undefined}
      actions={run || undefined}
    />
  );
}

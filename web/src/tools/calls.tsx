/** The log of what was done with tools outside the machine. */
import { Wrench } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import { reveal } from "../core/reveal";
import { placeOf } from "../core/router";
import type { CallLogEntry } from "../core/shapes.generated";
import { Badge, Banner, Button, EmptyState, List, Loaded, Row, Sheet, type Tone } from "../ui";
import { Copyable } from "../ui/editing";

const PAGE_ENTRIES = 50;
const STATES = {
  waiting: ["Waiting", "warn"],
  running: ["Running", "accent"],
  done: ["Done", "ok"],
  failed: ["Failed", "danger"],
  refused: ["Refused", "plain"],
  denied: ["Denied", "plain"],
  interrupted: ["Interrupted", "warn"],
} satisfies Record<string, [label: string, tone: Tone]>;

function summary({ started_at, conversation_id, role, approval, state }: CallLogEntry): string {
  const caller = role === "task" ? "task agent" : conversation_id ? "agent" : "terminal";
  const allowed = approval === "rule" ? "always allowed" : approval && approval !== "asked" && "you allowed it";
  return [formatMoment(started_at), caller, state !== "denied" && allowed].filter(Boolean).join(" · ");
}

function CallRow({ call }: { call: CallLogEntry }) {
  const [open, setOpen] = useState(false);
  const [label, tone] = STATES[call.state];
  const sheet = open && (
    <Sheet title={call.action} onClose={() => setOpen(false)}>
      <p class="muted">{summary(call)}</p>
      {call.error && <Banner tone="warn">{reveal(call.error)}</Banner>}
      <Copyable text={call.arguments} label="Copy the arguments" />
      {call.conversation_id && (
        <List>
          <Row title="Open the conversation" to={placeOf("chat", call.conversation_id)} />
        </List>
      )}
    </Sheet>
  );
  return (
    <Row
      title={<code>{reveal(call.action)}</code>}
      detail={summary(call)}
      value={<Badge tone={tone}>{label}</Badge>}
      actions={sheet}
      onClick={() => setOpen(true)}
    />
  );
}

function Page({ before }: { before?: string }) {
  const page = useResource(() => api.get<CallLogEntry[]>("/api/v1/tools/calls", { before }), [before]);
  // Held still once there is a page after it, so that a reload leaves no gap between them.
  const [held, setHeld] = useState<CallLogEntry[]>();
  return (
    <Loaded resource={page}>
      {(calls) => (
        <>
          {!calls.length && !before && (
            <EmptyState icon={Wrench} title="No calls yet">
              What the agent does outside your machine, such as reading mail or a page, is recorded here.
            </EmptyState>
          )}
          <List>
            {(held ?? calls).map((call) => (
              <CallRow key={call.id} call={call} />
            ))}
          </List>
          {held && <Page before={held.at(-1)?.id} />}
          {!held && calls.length >= PAGE_ENTRIES && <Button onClick={() => setHeld(calls)}>Show older</Button>}
        </>
      )}
    </Loaded>
  );
}

export function ToolCalls() {
  return <Page />;
}

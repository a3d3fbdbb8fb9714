/** A tool call: one folded line with its state, its live output while it runs, and its input and result when opened. */
import { Check } from "lucide";
import { useMemo } from "preact/hooks";
import { changeOf, describeTool, ToolArguments } from "../agent/tool-input";
import { textOf } from "../core/format";
import { Badge, Icon, Spinner, type Tone } from "../ui";
import { editLines, LineCounts } from "../ui/diff";
import { InlineMarkdown, Markdown } from "../ui/markdown";
import { Fold, Output, OutputTail } from "./fold";
import { Images } from "./images";
import type { ConversationLog } from "./log";
import type { Call } from "./timeline";

const MARKS: Record<Exclude<Call["state"], "ok" | "running">, [label: string, tone: Tone]> = {
  pending: ["Not started", "plain"],
  waiting: ["Waiting", "accent"],
  error: ["Failed", "danger"],
  denied: ["Denied", "warn"],
  stopped: ["Stopped", "plain"],
  skipped: ["Not run", "plain"],
  unknown: ["Outcome unknown", "warn"],
};

function Mark({ call: { name, input, state } }: { call: Call }) {
  const lines = useMemo(() => {
    const change = changeOf(name, input);
    return change && editLines(...change);
  }, [name, input]);
  if (state === "running") return <Spinner label="Running" />;
  if (state !== "ok") return <Badge tone={MARKS[state][1]}>{MARKS[state][0]}</Badge>;
  return (
    <>
      {lines && <LineCounts lines={lines} />}
      <span class="call-done" role="img" aria-label="Done">
        <Icon of={Check} size={14} />
      </span>
    </>
  );
}

export function ToolCall({ call, log, conversationId }: { call: Call; log: ConversationLog; conversationId: string }) {
  const { name, input, state, answer } = call;
  if (name === "ask" && state === "waiting") return null; // Its card stands for it.
  if (name === "ask" && state === "ok")
    return (
      <div class="exchange">
        <Markdown text={textOf(input.question)} />
        {answer ? (
          <p class="bubble plain">
            {Array.isArray(input.options) && input.options.includes(answer) ? <InlineMarkdown text={answer} /> : answer}
          </p>
        ) : (
          <p class="thread-note">Not answered</p>
        )}
      </div>
    );
  const { icon, verb, subject } = describeTool(name, input);
  const running = state === "running";
  const live = running && log.live.value.callId === call.id ? log.live.value.output : "";
  const saysNothingNew = state === "ok" && changeOf(name, input);
  return (
    <Fold
      icon={icon}
      label={verb}
      subject={subject}
      struck={state === "denied" || state === "skipped"}
      mark={<Mark call={call} />}
      preview={live.trim() && <OutputTail text={live} />}
    >
      <ToolArguments name={name} input={input} />
      {!saysNothingNew && <Output text={running ? live : call.output} live={running} />}
      {call.imagesAt && <Images conversationId={conversationId} seq={call.imagesAt} />}
    </Fold>
  );
}

/** A tool call: one folded line with its state, its live output while it runs, and its input and result when opened. */
import { useMemo } from "preact/hooks";
import { Badge, Spinner, type Tone } from "../ui";
import { Counts, editLines } from "./diff";
import { Fold, Output, OutputTail } from "./fold";
import { Images } from "./images";
import type { Log } from "./log";
import { Markdown } from "./markdown";
import { type Call, textOf } from "./timeline";
import { changeOf, describeTool, ToolArguments } from "./tool-input";

const MARKS: Partial<Record<Call["state"], [label: string, tone: Tone]>> = {
  error: ["Failed", "danger"],
  denied: ["Denied", "plain"],
  stopped: ["Stopped", "plain"],
  skipped: ["Not run", "plain"],
  unknown: ["Outcome unknown", "warn"],
};

function Mark({ call: { name, input, state } }: { call: Call }) {
  const signs = useMemo(() => {
    const change = changeOf(name, input);
    return change && editLines(...change).map(({ sign }) => sign);
  }, [name, input]);
  const mark = MARKS[state];
  if (mark) return <Badge tone={mark[1]}>{mark[0]}</Badge>;
  if (state === "running") return <Spinner label="Running" />;
  const count = (sign: string) => signs?.filter((each) => each === sign).length ?? 0;
  return signs ? <Counts added={count("+")} removed={count("-")} /> : null;
}

export function ToolCall({ call, log, conversationId }: { call: Call; log: Log; conversationId: string }) {
  const { name, input, state } = call;
  if (state === "waiting") return null; // Its approval card stands for it.
  if (name === "ask" && state === "ok")
    return (
      <div class="exchange">
        <Markdown text={textOf(input.question)} />
        <p class="bubble plain">{call.output}</p>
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
      mark={<Mark call={call} />}
      preview={live.trim() && <OutputTail text={live} />}
    >
      <ToolArguments name={name} input={input} />
      {!saysNothingNew && <Output text={running ? live : call.output} live={running} />}
      {call.imagesAt && <Images conversationId={conversationId} seq={call.imagesAt} />}
    </Fold>
  );
}

/** What the agent is doing now: the text as it arrives, a retry's countdown, and its to-do list. */
import { Circle, CircleCheck, CircleDot, FolderGit2, Lightbulb, ListChecks, RotateCw } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { machines } from "../core/machines";
import type { Conversation, Todo } from "../core/shapes.generated";
import { Icon, Prose, Spinner } from "../ui";
import { Markdown } from "../ui/markdown";
import { Fold, Output, OutputTail } from "./fold";
import type { ConversationLog } from "./log";
import type { Item } from "./timeline";

const THOUGHT_TAIL_CHARS = 240;

export function Thinking({ text, live }: { text: string; live?: boolean }) {
  const tail = text.length > THOUGHT_TAIL_CHARS ? `…${text.slice(-THOUGHT_TAIL_CHARS)}` : text;
  return (
    <Fold icon={Lightbulb} label="Thinking" mark={live && <Spinner />} preview={live && <p class="thought">{tail}</p>}>
      <div class="thought">
        <Markdown text={text} />
      </div>
    </Fold>
  );
}

/** `current` while nothing has happened since; it then counts down to the next attempt. */
export function Retry({ item: { retry, at }, current }: { item: Item & { kind: "retry" }; current: boolean }) {
  const remaining = () => Math.ceil(Math.min(retry.delay_seconds, at + retry.delay_seconds - Date.now() / 1000));
  const [seconds, setSeconds] = useState(remaining);
  useEffect(() => {
    if (!current) return;
    const ticker = setInterval(() => setSeconds(remaining()), 500);
    return () => clearInterval(ticker);
  }, [current]);
  const when = !current ? "Tried again" : seconds > 0 ? `Trying again in ${seconds} s` : "Trying again";
  return (
    <p class={current ? "thread-note thread-note-warn" : "thread-note"}>
      <Icon of={RotateCw} size={16} />
      <span>
        <Prose text={retry.reason} /> {when} ({retry.attempt}&nbsp;of&nbsp;{retry.attempts}).
      </span>
    </p>
  );
}

function doing(conversation: Conversation, begun: boolean): string {
  const machine = machines.value.find(({ id }) => id === conversation.machine_id) ?? machines.value[0];
  if (machine?.state === "waking") return machine.reason || "Waking your machine";
  return conversation.repository && !begun ? "Preparing the repository" : "Working";
}

/** The end of the thread during a turn. `last` is the item above it. */
export function Arriving({
  log,
  conversation,
  last,
}: {
  log: ConversationLog;
  conversation: Conversation;
  last: Item | undefined;
}) {
  const { text, thinking, output, callId } = log.live.value;
  const launching = output.trim() && !callId;
  const showsItself = last?.kind === "retry" || (last?.kind === "call" && last.state === "running");
  const silent = conversation.state === "working" && !text && !thinking && !launching && !showsItself;
  return (
    <>
      {launching && (
        <Fold
          icon={FolderGit2}
          label="Preparing the repository"
          mark={<Spinner />}
          preview={<OutputTail text={output} />}
        >
          <Output text={output} live />
        </Fold>
      )}
      {thinking && <Thinking text={thinking} live={!text} />}
      {text && <Markdown text={text} />}
      {silent && (
        <p class="thread-note thread-working">
          <span class="thread-pulse" />
          {doing(conversation, conversation.output_tokens > 0 || last?.kind !== "message")}
        </p>
      )}
    </>
  );
}

const TODO_MARKS = {
  pending: [Circle, "To do"],
  active: [CircleDot, "In progress"],
  done: [CircleCheck, "Done"],
} as const;

export function Todos({ items }: { items: Todo[] }) {
  const done = items.filter(({ status }) => status === "done").length;
  const next = items.find(({ status }) => status === "active") ?? items.find(({ status }) => status === "pending");
  return (
    <section class="todos" aria-label="To-do list">
      <Fold icon={ListChecks} label={`${done} of ${items.length}`} subject={next?.text ?? "All done"}>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
        <ul tabIndex={0}>
          {items.map(({ text, status }, index) => (
            <li key={index} data-status={status}>
              <span role="img" aria-label={TODO_MARKS[status][1]}>
                <Icon of={TODO_MARKS[status][0]} size={16} />
              </span>
              {text}
            </li>
          ))}
        </ul>
      </Fold>
    </section>
  );
}

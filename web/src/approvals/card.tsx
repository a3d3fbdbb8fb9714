/** One approval or question, with everything that it would allow, and the buttons that answer it. */
import { ArrowUp, Globe, type IconNode, MessageCircleQuestion, MessageSquareX, Plug } from "lucide";
import { useId, useMemo } from "preact/hooks";
import { describeTool, ToolArguments } from "../agent/tool-input";
import { formatRelative } from "../core/format";
import { reveal } from "../core/reveal";
import { placeOf } from "../core/router";
import type { Approval } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { askText, Banner, Button, Icon, IconButton, useAction } from "../ui";
import { LineCounts, Lines, patchLines } from "../ui/diff";
import { InlineMarkdown, Markdown } from "../ui/markdown";
import { decide, outcomeOf } from "./pending";
import "./card.css";

const MAX_ANSWER_CHARS = 4_000;
const TOOL_HEADINGS = new Map([
  ["bash", "Run this command?"],
  ["edit", "Make this edit?"],
  ["patch", "Make these edits?"],
  ["tool", "Allow this?"],
  ["write", "Write this file?"],
  ["terminal_type", "Type this in your terminal?"],
]);

function heading(approval: Approval): [IconNode, string] {
  const { kind, subject, title } = approval;
  if (kind === "question") return [MessageCircleQuestion, title];
  if (kind === "host") return [Globe, `Let your machine reach ${subject}?`];
  if (kind === "action") return [Plug, title];
  return [describeTool(subject, approval.arguments).icon, TOOL_HEADINGS.get(subject) ?? `Use the tool ${subject}?`];
}

function Decision({ approval }: { approval: Approval }) {
  const { kind, rule, subject } = approval;
  const explain = () =>
    askText({
      title: "Deny, and say why",
      label: "What should the agent do instead?",
      action: "Deny",
      apply: (answer) => decide(approval, { allow: false, answer }),
    });
  return (
    <>
      <div class="approval-buttons">
        {kind === "tool" && (
          <IconButton careful kind="secondary" icon={MessageSquareX} label="Say why not" onClick={explain} />
        )}
        <Button careful onClick={() => decide(approval, { allow: false })}>
          Deny
        </Button>
        <Button careful kind="primary" onClick={() => decide(approval, { allow: true })}>
          Allow
        </Button>
      </div>
      {approval.options.map((answer) => (
        <Button careful key={answer} onClick={() => decide(approval, { allow: true, answer })}>
          {reveal(answer)}
        </Button>
      ))}
      {rule !== null && (
        <Button
          careful
          kind="quiet"
          class="approval-minor"
          onClick={() => decide(approval, { allow: true, always: true })}
        >
          <span>
            Always allow <code>{reveal(rule === "*" ? subject : rule)}</code>
          </span>
        </Button>
      )}
    </>
  );
}

function Reply({ approval }: { approval: Approval }) {
  const draft = stored(`approvals.draft.${approval.id}`, "");
  const answer = async (text: string) => {
    await decide(approval, { allow: true, answer: text });
    draft.value = "";
  };
  const [submit, busy] = useAction(() => answer(draft.value.trim()));
  const onSubmit = (event: Event) => {
    event.preventDefault();
    if (draft.value.trim()) submit();
  };
  return (
    <>
      {approval.options.map((option) => (
        <Button careful key={option} class="approval-option" onClick={() => answer(option)}>
          <InlineMarkdown text={reveal(option)} />
        </Button>
      ))}
      <form class="approval-buttons" onSubmit={onSubmit}>
        <input
          class="input"
          aria-label="Your answer"
          placeholder={approval.options.length ? "Something else" : "Your answer"}
          enterKeyHint="send"
          maxLength={MAX_ANSWER_CHARS}
          value={draft.value}
          onInput={(event) => {
            draft.value = event.currentTarget.value;
          }}
        />
        <IconButton
          type="submit"
          kind="primary"
          icon={ArrowUp}
          label="Answer"
          busy={busy}
          disabled={!draft.value.trim()}
        />
      </form>
      <Button careful kind="quiet" class="approval-minor" onClick={() => decide(approval, { allow: false })}>
        Skip, and let the agent decide
      </Button>
    </>
  );
}

/** The diff against the file, or where there is none, the call's whole input. */
function Particulars({ approval: { kind, subject, change, arguments: input } }: { approval: Approval }) {
  const lines = useMemo(() => patchLines(change?.patch ?? ""), [change?.patch]);
  // A link may lead elsewhere than the call says.
  const path = change?.paths.find((each) => each.startsWith("~/")) ?? change?.paths[0] ?? input.path;
  return (
    <>
      {change?.summary && <Banner tone={change.patch ? undefined : "warn"}>{reveal(change.summary)}</Banner>}
      <div class="tool-box">
        {lines.length ? (
          <>
            <div class="approval-file">
              <span>{reveal(String(path))}</span>
              <LineCounts lines={lines} />
            </div>
            <Lines lines={lines} />
          </>
        ) : (
          <ToolArguments name={kind === "tool" ? subject : ""} input={change && path ? { ...input, path } : input} />
        )}
      </div>
    </>
  );
}

/** `origin` names the conversation that asks, where that is not the one on the screen. */
export function ApprovalCard({ approval, origin }: { approval: Approval; origin?: string }) {
  const id = useId();
  const [icon, title] = heading(approval);
  const { kind, conversation_id, state } = approval;
  const open = state === "pending";
  return (
    <article class={open ? "approval" : "approval approval-settled"} aria-labelledby={id} data-read-first>
      {origin && conversation_id && (
        <a class="approval-origin" href={`#${placeOf("chat", conversation_id)}`}>
          <span class="truncate">{origin}</span>
          <span>{formatRelative(approval.created_at)}</span>
        </a>
      )}
      {kind === "question" ? (
        <div id={id} class="approval-question">
          <Icon of={icon} size={18} />
          <Markdown text={reveal(title)} />
        </div>
      ) : (
        <>
          <h2 id={id}>
            <Icon of={icon} size={18} />
            <span class="plain">{reveal(title)}</span>
          </h2>
          <Particulars approval={approval} />
        </>
      )}
      {/* The buttons keep their room, so that the next card's do not slide under a thumb on its way down. */}
      <div class="approval-foot">
        <div class="approval-answers" inert={!open}>
          {kind === "question" ? <Reply approval={approval} /> : <Decision approval={approval} />}
        </div>
        {!open && <Banner>{outcomeOf(approval)}</Banner>}
      </div>
    </article>
  );
}

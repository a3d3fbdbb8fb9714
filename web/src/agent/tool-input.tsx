/** How each of the agent's tools is named, and how its input reads. */
import {
  BookOpen,
  Bot,
  FilePen,
  FilePlus,
  FileText,
  type IconNode,
  ListChecks,
  MessageCircleQuestion,
  Search,
  SquareTerminal,
  Terminal,
  Timer,
  Wrench,
} from "lucide";
import { useMemo } from "preact/hooks";
import { textOf } from "../core/format";
import { reveal } from "../core/reveal";
import { editLines, Lines } from "../ui/diff";
import "./tools.css";

export type ToolInput = Record<string, unknown>;

/** A tool's icon, its verb, and the fields of its input that say what it acts on. */
const TOOLS = new Map<string, [icon: IconNode, verb: string, ...subjects: string[]]>([
  ["bash", [Terminal, "Run", "command"]],
  ["job", [Timer, "Job", "action", "id"]],
  ["read", [FileText, "Read", "path"]],
  ["write", [FilePlus, "Write", "path"]],
  ["edit", [FilePen, "Edit", "path"]],
  ["patch", [FilePen, "Edit", "title"]],
  ["tool", [Wrench, "Use", "title"]],
  ["search", [Search, "Search", "pattern", "glob", "path"]],
  ["todo", [ListChecks, "Update the to-do list"]],
  ["ask", [MessageCircleQuestion, "Ask", "question"]],
  ["terminal_read", [SquareTerminal, "Read terminal", "name"]],
  ["terminal_type", [SquareTerminal, "Type", "text"]],
  ["skill", [BookOpen, "Skill", "name"]],
  ["task_start", [Bot, "Start a task", "title"]],
  ["task_message", [Bot, "Message a task", "text"]],
  ["task_collect", [Bot, "Wait for a task"]],
]);

export function describeTool(name: string, input: ToolInput): { icon: IconNode; verb: string; subject: string } {
  const [icon, verb, ...fields] = TOOLS.get(name) ?? [Wrench, name];
  const subject = fields.map((field) => textOf(input[field])).filter(Boolean);
  return { icon, verb, subject: reveal(subject.join(" ").slice(0, 300)) };
}

/** The text before and after, for the tools that change a file. */
export function changeOf(name: string, input: ToolInput): [before: string, after: string] | undefined {
  if (name === "edit") return [textOf(input.old), textOf(input.new)];
  return name === "write" ? ["", textOf(input.content)] : undefined;
}

function Fields({ input, except = [] }: { input: ToolInput; except?: string[] }) {
  const fields = Object.entries(input).filter(([name, value]) => !except.includes(name) || typeof value !== "string");
  if (!fields.length) return null;
  return (
    <dl class="tool-fields">
      {fields.map(([name, value]) => (
        <div key={name}>
          <dt>{reveal(name)}</dt>
          <dd>{reveal(typeof value === "string" ? value : JSON.stringify(value, null, 2))}</dd>
        </div>
      ))}
    </dl>
  );
}

/** The whole input. Nothing is left out, because an approval covers all of it. */
export function ToolArguments({ name, input }: { name: string; input: ToolInput }) {
  const lines = useMemo(() => {
    const change = changeOf(name, input);
    return change && editLines(...change);
  }, [name, input]);
  if (lines)
    return (
      <>
        <Fields input={input} except={name === "edit" ? ["old", "new"] : ["content"]} />
        <Lines lines={lines} />
      </>
    );
  const { edits, ...rest } = input;
  if ((name === "patch" || name === "tool") && Array.isArray(edits))
    return (
      <>
        <Fields input={rest} except={name === "patch" ? ["title"] : []} />
        {edits.map((edit, index) => (
          <ToolArguments key={index} name="edit" input={Object(edit)} />
        ))}
      </>
    );
  if (name !== "bash") return <Fields input={input} />;
  return (
    <>
      <pre class="tool-command">{reveal(textOf(input.command))}</pre>
      <Fields input={input} except={["command"]} />
    </>
  );
}

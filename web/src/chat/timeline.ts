/** Folds a conversation's entries into what the page shows: calls joined with results, queued messages held back. */
import type { ToolInput } from "../agent/tool-input";
import { textOf } from "../core/format";
import type {
  Answered,
  Entry,
  Message,
  Prepared,
  Retrying,
  Rewound,
  Todo,
  ToolFinished,
  TurnEnded,
} from "../core/shapes.generated";

export interface Call {
  kind: "call";
  id: string;
  name: string;
  input: ToolInput;
  state: ToolFinished["outcome"] | "pending" | "waiting" | "running" | "skipped";
  output: string;
  /** The entry that holds the result's images, if it has any. */
  imagesAt?: number;
  /** The user's own words in answer to it. `output` is what the model was told. */
  answer?: string;
}

export interface Preparation {
  kind: "prepared";
  directory: string;
  output: string;
  setup: Prepared["setup"] | "skipped";
}

export type Item = { key: string } & (
  | Call
  | { kind: "message"; message: Message; seq?: number }
  | { kind: "rewound"; rewound: Rewound; seq: number }
  | { kind: "images"; seq: number; answer?: boolean }
  | { kind: "text"; text: string }
  | { kind: "thinking"; text: string }
  | Preparation
  | { kind: "note"; text: string }
  | { kind: "compacted"; summary: string }
  | { kind: "task"; id: string; title: string }
  | { kind: "retry"; retry: Retrying; at: number }
  | { kind: "end"; outcome: Exclude<TurnEnded["outcome"], "done">; detail: string; cause: string }
);

/** How a turn ends that a rewind or a fork has cut through. */
const CUT: TurnEnded = { type: "turn_ended", outcome: "done", detail: "", partial_text: "", more: false, cause: "" };

function isRecord(value: unknown): value is ToolInput {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export class Timeline {
  readonly items: Item[] = [];
  /** Messages sent in mid-turn that the model has not seen yet. */
  queued: Message[] = [];
  todos: Todo[] = [];
  /** The clone whose set-up has not ended. */
  settingUp: Preparation | undefined;
  private readonly openCalls = new Map<string, Call>();
  private readonly askedFor = new Map<string, string | null>();
  private readonly messageSeqs = new Map<string, number>();
  private underWay = false;

  constructor(entries: Entry[]) {
    for (const entry of entries) this.add(entry);
  }

  private add({ seq, at, event }: Entry): void {
    const key = String(seq);
    switch (event.type) {
      case "message":
        this.queued.push(event);
        this.messageSeqs.set(event.id, seq);
        if (!this.underWay) this.release(() => true);
        break;
      case "delivered":
        this.underWay = true;
        this.release(({ id }) => event.message_ids.includes(id));
        if (event.images.length) this.items.push({ key, kind: "images", seq });
        break;
      case "reply":
        this.underWay = true;
        for (const [index, block] of event.content.entries()) this.addBlock(`${seq}.${index}`, block);
        break;
      case "tool_changed":
        Object.assign(this.openCalls.get(event.call_id) ?? {}, { name: event.name, input: event.input });
        break;
      case "pictured":
        this.items.push({ key, kind: "images", seq, answer: true });
        break;
      case "noted":
        this.items.push({ key, kind: "note", text: event.text });
        break;
      case "agent_changed":
        this.items.push({ key, kind: "note", text: `${event.agent} answers from here on.` });
        break;
      case "tool_started":
        this.mark(event.call_id, "running");
        break;
      case "tool_finished":
        this.finish(seq, event);
        break;
      case "asked":
        this.askedFor.set(event.approval_id, event.call_id);
        this.mark(event.call_id, "waiting");
        break;
      case "answered":
        this.answer(event);
        break;
      case "todos":
        this.todos = event.items;
        break;
      case "task_started":
        this.items.push({ key, kind: "task", id: event.conversation_id, title: event.title });
        break;
      case "retrying":
        if (this.items.at(-1)?.kind === "retry") this.items.pop();
        this.items.push({ key, kind: "retry", retry: event, at });
        break;
      case "prepared":
        this.prepare(key, event);
        break;
      case "compacted":
        this.items.push({ key, kind: "compacted", summary: event.summary });
        break;
      case "rewound":
        this.end(key, CUT);
        this.items.push({ key, kind: "rewound", rewound: event, seq });
        break;
      case "forked":
        this.end(key, CUT);
        this.items.push({ key, kind: "note", text: `Forked from “${event.title}”.` });
        break;
      case "turn_ended":
        this.end(key, event);
    }
  }

  /** The server keeps a block as the guest sent it, so no field of one can be relied on. */
  private addBlock(key: string, block: Record<string, unknown>): void {
    if (block.type === "text" || block.type === "thinking") {
      const text = textOf(block[block.type]);
      if (text.trim()) this.items.push({ key, kind: block.type, text });
    } else if (block.type === "tool_use") {
      const [id, name, input] = [textOf(block.id), textOf(block.name), isRecord(block.input) ? block.input : {}];
      const call: Item = { key, kind: "call", id, name, input, state: "pending", output: "" };
      this.items.push(call);
      this.openCalls.set(id, call);
    }
  }

  private mark(id: string | null | undefined, state: Call["state"]): void {
    const call = this.openCalls.get(id ?? "");
    if (call) call.state = state;
  }

  private answer({ approval_id, state, answer }: Answered): void {
    const call = this.openCalls.get(this.askedFor.get(approval_id) ?? "");
    if (!call) return;
    call.state = state === "denied" ? "denied" : "pending";
    call.answer = state === "withdrawn" ? "" : answer;
  }

  private prepare(key: string, { directory, output, setup }: Prepared): void {
    const item = { key, kind: "prepared" as const, directory, output, setup };
    if (this.settingUp && setup !== "running")
      Object.assign(this.settingUp, { setup, output: `${this.settingUp.output}\n${output}` });
    else this.items.push(item);
    this.settingUp = setup === "running" ? item : undefined;
  }

  private finish(seq: number, { call_id, outcome, output, images }: ToolFinished): void {
    const call = this.openCalls.get(call_id);
    if (call) Object.assign(call, { state: outcome, output, imagesAt: images.length ? seq : undefined });
    this.openCalls.delete(call_id);
  }

  private end(key: string, { outcome, detail, partial_text, cause }: TurnEnded): void {
    for (const call of this.openCalls.values()) call.state = call.state === "running" ? "unknown" : "skipped";
    this.openCalls.clear();
    if (partial_text.trim()) this.items.push({ key: `${key}.partial`, kind: "text", text: partial_text });
    if (outcome !== "done") this.items.push({ key, kind: "end", outcome, detail, cause });
    if (outcome === "stopped" && this.settingUp) {
      this.settingUp.setup = "skipped";
      this.settingUp = undefined;
    }
    this.underWay = false;
    this.release(() => true);
  }

  private release(ready: (message: Message) => boolean): void {
    for (const message of this.queued.filter(ready))
      this.items.push({ key: message.id, kind: "message", message, seq: this.messageSeqs.get(message.id) });
    this.queued = this.queued.filter((message) => !ready(message));
  }
}

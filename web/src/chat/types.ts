/** The chat API's shapes, as docs/chat-api.md describes them. */

export type Mode = "ask" | "edits" | "auto";
export type TurnOutcome = "done" | "stopped" | "failed" | "limit" | "refused";
export type ToolOutcome = "ok" | "error" | "denied" | "stopped" | "unknown";
export type ToolInput = Record<string, unknown>;

export interface Repository {
  url: string;
  branch: string;
  setup: string;
}

export interface Conversation {
  id: string;
  title: string;
  state: "idle" | "working" | "waiting";
  mode: Mode;
  model: string;
  machine_id: string | null;
  parent_id: string | null;
  directory: string;
  repository: Repository | null;
  outcome: TurnOutcome | null;
  last_seq: number;
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  updated_at: number;
}

export interface NewConversation {
  mode?: Mode;
  directory?: string;
  repository?: Repository;
}

export interface Preferences {
  placement: "guest" | "host";
  mode: Mode;
  model: string;
  max_steps: number;
  max_tokens: number;
  models: string[];
  version: string;
}

export interface Todo {
  text: string;
  status: "pending" | "active" | "done";
}

export interface Image {
  media_type: string;
  data: string;
}

export interface Message {
  type: "message";
  id: string;
  text: string;
  attachments: string[];
  source: "user" | "schedule" | "webhook" | "agent";
  nudge: boolean;
}

export interface Retrying {
  type: "retrying";
  reason: string;
  attempt: number;
  attempts: number;
  delay_seconds: number;
}

export type ChatEvent =
  | Message
  | Retrying
  | { type: "turn_started" | "briefed" }
  | { type: "prepared"; directory: string; output: string; setup: "ok" | "running" | "failed" }
  | { type: "delivered"; message_ids: string[]; images: Image[] }
  // The server keeps a reply's blocks as the guest sent them, so no field of one can be relied on.
  | { type: "reply"; content: Record<string, unknown>[] }
  | { type: "tool_started"; call_id: string }
  | { type: "tool_finished"; call_id: string; outcome: ToolOutcome; output: string; images: Image[] }
  | { type: "todos"; items: Todo[] }
  | { type: "asked"; approval_id: string; call_id: string | null }
  | { type: "answered"; approval_id: string; state: "allowed" | "denied" | "withdrawn"; answer: string }
  | { type: "task_started"; conversation_id: string; title: string }
  | { type: "compacted"; summary: string }
  | { type: "turn_ended"; outcome: TurnOutcome; detail: string; partial_text: string; cause: string };

export interface Entry {
  seq: number;
  at: number;
  event: ChatEvent;
}

export interface Delta {
  kind: "text" | "thinking" | "output";
  text: string;
  offset: number;
  call_id: string | null;
}

export interface Page {
  entries: Entry[];
  more: boolean;
  live: Delta[];
}

export function conversationUrl(id: string, rest = ""): string {
  return `/api/v1/conversations/${encodeURIComponent(id)}${rest}`;
}

/** Messages kept on this device until the server has stored them. Each has its own id, so a repeat does no harm. */
import { signal } from "@preact/signals";
import type { Mode } from "../agent/conversations";
import { conversationUrl } from "../agent/conversations";
import { ApiError, api, messageOf } from "../core/api";
import type { NewConversation, Receipt } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { toast } from "../ui";
import { draftOf, EMPTY, NEW, restoreDraft } from "./draft";

export interface Outgoing {
  id: string;
  conversationId: string;
  text: string;
  attachments: string[];
  /** The mode that was shown when it was written. The server holds to the stricter of this and the conversation's. */
  mode: Mode | undefined;
  /** It stands for a tap on a button, and the text is not the user's. */
  nudge?: boolean;
  /** Set on a conversation's first message, which creates it. */
  opens?: { conversation: NewConversation; machine?: string; fork?: boolean };
  /** Why the server refused it. It is not sent again until the user asks. */
  problem?: string;
}

const RECEIPTS_KEPT = 20;

export const outbox = stored<Outgoing[]>("chat.outbox", []);

/** The latest stored messages, to show until the conversation's log has caught up with them. */
export const receipts = signal<(Outgoing & { seq: number })[]>([]);

/** `crypto.randomUUID` is missing on plain HTTP. */
export function newId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function post(message: Omit<Outgoing, "id">): void {
  outbox.value = [...outbox.value, { ...message, id: newId() }];
}

export function discard(unwanted: (message: Outgoing) => boolean): void {
  outbox.value = outbox.value.filter((message) => !unwanted(message));
}

export function setProblem(id: string, problem: string | undefined): void {
  outbox.value = outbox.value.map((message) => (message.id === id ? { ...message, problem } : message));
}

/** Moves a conversation's unsent messages into the draft of `draftId`, which may be `NEW`. */
export function takeBack(conversationId: string, draftId: string): void {
  const written = outbox.value.filter((message) => message.conversationId === conversationId && !message.nudge);
  discard((message) => message.conversationId === conversationId);
  for (const message of written.reverse()) restoreDraft(draftId, message);
}

/** Moves all that was written to a deleted conversation into the draft of a new one. */
export function rescue(conversationId: string): void {
  restoreDraft(NEW, draftOf(conversationId).value);
  draftOf(conversationId).value = EMPTY;
  takeBack(conversationId, NEW);
}

function refused({ id, conversationId, opens }: Outgoing, error: unknown): void {
  if (opens || !(error instanceof ApiError) || error.status !== 404) {
    setProblem(id, messageOf(error));
    return;
  }
  const before = draftOf(NEW).value;
  rescue(conversationId);
  const { text, attachments } = draftOf(NEW).value;
  if (text !== before.text || attachments.length > before.attachments.length)
    toast("That conversation was deleted. What you wrote is now the draft of a new one.");
}

function passing(error: unknown): boolean {
  return !(error instanceof ApiError) || [0, 401, 408, 502, 503, 504].includes(error.status);
}

async function deliver(message: Outgoing): Promise<void> {
  const { id, conversationId, text, attachments, mode, nudge, opens } = message;
  if (opens) {
    const url = opens.fork ? "/api/v1/forks" : "/api/v1/conversations";
    await api.post(url, { ...opens.conversation, id: conversationId }, { machine: opens.machine });
  }
  const { seq } = await api.post<Receipt>(conversationUrl(conversationId, "/messages"), {
    id,
    text,
    attachments,
    mode,
    nudge,
  });
  receipts.value = [...receipts.value, { ...message, seq }].slice(-RECEIPTS_KEPT);
  discard((other) => other.id === id);
}

/** The oldest message that may go. A refused one holds back the later ones of its conversation. */
function next(): Outgoing | undefined {
  const held = new Set(outbox.peek().flatMap(({ problem, conversationId }) => (problem ? [conversationId] : [])));
  return outbox.peek().find(({ conversationId }) => !held.has(conversationId));
}

/** Sends what waits, in order. Returns false if the server could not be reached. */
export async function flush(): Promise<boolean> {
  for (let message = next(); message; message = next()) {
    try {
      await deliver(message);
    } catch (error) {
      if (passing(error)) return false;
      refused(message, error);
    }
  }
  return true;
}

/** The approvals and questions that wait for the user, over all conversations, and the answering of them. */
import { signal } from "@preact/signals";
import { ApiError, api } from "../core/api";
import { feedEpoch, onFeed } from "../core/feed";
import type { Answer, Approval } from "../core/shapes.generated";
import { toast } from "../ui";

/** Oldest first; undefined until they have been fetched. */
export const pending = signal<Approval[] | undefined>(undefined);
export const loadProblem = signal<unknown>(undefined);
/** The ids of those for which this page's answer counted. */
export const answeredHere = signal<string[]>([]);

function merged(list: Approval[], approval: Approval): Approval[] {
  const others = list.filter(({ id }) => id !== approval.id);
  if (approval.state !== "pending") return others;
  return [...others, approval].sort((one, other) => one.created_at - other.created_at);
}

function note(approval: Approval): void {
  if (pending.value) pending.value = merged(pending.value, approval);
}

function onApproval(handle: (approval: Approval) => void): () => void {
  return onFeed("chat.approval", ({ approval }) => handle(approval));
}

export async function reloadPending(): Promise<void> {
  const meanwhile: Approval[] = [];
  const stop = onApproval((approval) => meanwhile.push(approval));
  try {
    const listed = await api.get<Approval[]>("/api/v1/approvals");
    pending.value = meanwhile.reduce(merged, listed);
    loadProblem.value = undefined;
  } catch (error) {
    loadProblem.value = error;
  } finally {
    stop();
  }
}

/** Keeps `pending` current until the returned function is called. */
export function followPending(): () => void {
  const stops = [onApproval(note), feedEpoch.subscribe(reloadPending)];
  return () => {
    for (const stop of stops) stop();
    pending.value = undefined;
  };
}

/** How an approval ended, told to a device that did not decide it. */
export function outcomeOf({ kind, state, reason }: Approval): string {
  if (reason) return reason;
  if (state === "withdrawn") return "This is no longer needed.";
  const verb = kind !== "question" ? state : state === "allowed" ? "answered" : "skipped";
  return `Already ${verb} on another device.`;
}

export async function decide({ id }: Approval, answer: Answer): Promise<void> {
  const url = `/api/v1/approvals/${id}`;
  try {
    note(await api.post<Approval>(url, answer));
    answeredHere.value = [...answeredHere.value, id];
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
    const decided = await api.get<Approval>(url);
    note(decided);
    toast(`${outcomeOf(decided)} Your answer was not used.`, { tone: "danger" });
  }
}

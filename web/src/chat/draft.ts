/** What is being written in each conversation. Text and finished uploads survive a reload. */
import { type Signal, signal } from "@preact/signals";
import { upload, withQuery } from "../core/api";
import { machines } from "../core/machines";
import type { Written } from "../core/shapes.generated";
import { stored } from "../core/stored";

/** Stands for the conversation that is not started yet. No id has a colon. */
export const NEW = ":new";
const MAX_ATTACHMENTS = 20;
const MAX_UPLOAD_GIB = 2;

export interface Draft {
  text: string;
  /** Paths in the machine. */
  attachments: string[];
  /** Where those of a new conversation went, since its machine can still change. Empty for the primary one. */
  uploadedTo?: string;
}

export const EMPTY: Draft = { text: "", attachments: [] };

export interface Upload {
  conversationId: string;
  name: string;
  fraction: Signal<number>;
  cancel(): void;
}

export const uploads = signal<Upload[]>([]);

export function draftOf(conversationId: string) {
  return stored(`chat.draft.${conversationId}`, EMPTY);
}

export function restoreDraft(conversationId: string, { text, attachments }: Draft): void {
  const draft = draftOf(conversationId);
  draft.value = {
    ...draft.value,
    text: [text, draft.value.text].filter(Boolean).join("\n\n"),
    attachments: [...attachments, ...draft.value.attachments],
  };
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Why the draft cannot go to that machine, where its attachments' paths lead to nothing, or to other files. */
export function misplaced(conversationId: string, machine: string | undefined): string | undefined {
  const { attachments, uploadedTo } = draftOf(conversationId).value;
  const hasAny = attachments.length > 0 || uploads.value.some((each) => each.conversationId === conversationId);
  if (!hasAny || uploadedTo === undefined || uploadedTo === (machine ?? "")) return undefined;
  const holder = machines.value.find(({ id, own: primary }) => (uploadedTo ? id === uploadedTo : primary));
  return `The attachments are in ${holder?.name ?? "a machine that was removed"}. Remove them, and attach them again.`;
}

/** Uploads a file to `~/uploads` and adds it to the draft. It goes on if the user moves to another screen. */
export async function attach(conversationId: string, file: File, machine: string | undefined): Promise<void> {
  const draft = draftOf(conversationId);
  const underWay = uploads.value.filter((other) => other.conversationId === conversationId);
  if (draft.value.attachments.length + underWay.length >= MAX_ATTACHMENTS)
    throw new Error(`A message takes at most ${MAX_ATTACHMENTS} attachments. Send these first.`);
  if (file.size > MAX_UPLOAD_GIB * 2 ** 30) throw new Error(`${file.name} is over the limit of ${MAX_UPLOAD_GIB} GiB.`);
  const problem = misplaced(conversationId, machine);
  if (problem) throw new Error(problem);
  if (conversationId === NEW) draft.value = { ...draft.value, uploadedTo: machine ?? "" };
  const stopper = new AbortController();
  const entry: Upload = { conversationId, name: file.name, fraction: signal(0), cancel: () => stopper.abort() };
  uploads.value = [...uploads.value, entry];
  try {
    const url = withQuery("/api/v1/files/content", { path: `uploads/${file.name}`, existing: "rename", machine });
    const { path } = await upload<Written>(url, file, {
      signal: stopper.signal,
      onProgress: (fraction) => {
        entry.fraction.value = fraction;
      },
    });
    draft.value = { ...draft.value, attachments: [...draft.value.attachments, path] };
  } catch (error) {
    if (!stopper.signal.aborted) throw error;
  } finally {
    uploads.value = uploads.value.filter((other) => other !== entry);
  }
}

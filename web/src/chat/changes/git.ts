/** The requests that act on a conversation's working tree, and on its agent. */
import { conversationUrl } from "../../agent/conversations";
import { api } from "../../core/api";
import { navigate, placeOf } from "../../core/router";
import type { Branch, ChangedFile } from "../../core/shapes.generated";
import { post } from "../outbox";
import { shownMode } from "../shown-mode";

export function act(id: string, step: "branch" | "discard" | "commit" | "push", body: unknown): Promise<Branch> {
  return api.perform<Branch>(conversationUrl(id, `/${step}`), body);
}

export function asSeen(files: ChangedFile[]) {
  return files.map(({ path, version }) => ({ path, version }));
}

export function tellAgent(id: string, text: string): void {
  post({ conversationId: id, text, attachments: [], mode: shownMode(id) });
  navigate(placeOf("chat", id));
}

/** The requests that act on a conversation's working tree, and on its agent. */
import { conversationUrl } from "../../agent/conversations";
import { request } from "../../core/api";
import { navigate, placeOf } from "../../core/router";
import type { Branch, ChangedFile } from "../../core/shapes.generated";
import { post } from "../outbox";
import { shownMode } from "../shown-mode";

/** With no time limit of its own, since a hook may run a project's tests. */
export async function act(id: string, step: "branch" | "discard" | "commit" | "push", body: unknown): Promise<Branch> {
  const init = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await request(conversationUrl(id, `/${step}`), init)).json();
}

export function asSeen(files: ChangedFile[]) {
  return files.map(({ path, version }) => ({ path, version }));
}

export function tellAgent(id: string, text: string): void {
  post({ conversationId: id, text, attachments: [], mode: shownMode(id) });
  navigate(placeOf("chat", id));
}

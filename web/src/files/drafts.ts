/** Unsaved text, kept on the device. A draft follows its file to a new name, and goes when the file does. */
import { machineParam } from "../core/machines";
import { stored } from "../core/stored";

export interface Draft {
  text: string;
  /** That of the file when the editing began. */
  version: string;
  /** The text of a save that got no answer, and so may have been written. */
  sent?: string;
}

const drafts = stored<Record<string, Draft | undefined>>("files.drafts", {});
const keyOf = (path: string) => `${machineParam.value ?? ""}:${path}`;

/** Paths here are absolute. */
export const draftOf = (path: string) => drafts.value[keyOf(path)];

export function setDraft(path: string, draft?: Draft): void {
  drafts.value = { ...drafts.value, [keyOf(path)]: draft };
}

/** The paths that have drafts: `path` itself, and those below it. */
export function draftsAt(path: string): string[] {
  const below = keyOf(path === "/" ? path : `${path}/`);
  return Object.keys(drafts.value)
    .filter((key) => drafts.value[key] && `${key}/`.startsWith(below))
    .map((key) => key.slice(keyOf("").length));
}

export function dropDrafts(path: string): void {
  for (const each of draftsAt(path)) setDraft(each);
}

/** The memory routes, and the places of its screens. */
import { api } from "../core/api";
import { placeOf } from "../core/router";
import type { NoteView } from "../core/shapes.generated";
import { startDownload } from "../files/downloads";

export const MEMORY = "/api/v1/memory";

type View = "folder" | "note" | "edit" | "history";

export const placeFor = (view: View, path: string) => placeOf("memory", view, ...path.split("/").filter(Boolean));
export const folderOf = (path: string) => path.split("/").slice(0, -1).join("/");
export const nameOf = (path: string) => path.split("/").pop() ?? "";
export const readNote = (path: string) => api.get<NoteView>(`${MEMORY}/note`, { path });
export const download = (format: "zip" | "bundle") => startDownload(`${MEMORY}/downloads`, { format });

/** Null text deletes the note; a null version makes a new one. */
export const saveNote = (path: string, text: string | null, version: string | null) =>
  api.put(`${MEMORY}/note`, { path, text, version });

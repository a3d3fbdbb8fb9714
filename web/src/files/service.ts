/** The file routes, for the machine that is chosen. */
import { api, request, withQuery } from "../core/api";
import { machineParam } from "../core/machines";
import type { FileListing, Found, TextFile } from "../core/shapes.generated";
import { startDownload } from "./downloads";
import { draftOf, draftsAt, dropDrafts, setDraft } from "./drafts";

const FILES = "/api/v1/files";
const MOST_ENTRIES = 20_000;

const query = (rest: object = {}) => ({ ...rest, machine: machineParam.value });

export const find = (path: string) => api.get<Found>(`${FILES}/entry`, query({ path }));
export const readText = (path: string) => api.get<TextFile>(`${FILES}/text`, query({ path }));
export const makeFolder = (path: string) => api.post(`${FILES}/folders`, { path }, query());
export const contentUrl = (path: string, existing?: string) => withQuery(`${FILES}/content`, query({ path, existing }));
export const readBytes = async (path: string) => (await request(contentUrl(path))).arrayBuffer();
export const download = (path: string) => startDownload(`${FILES}/downloads`, { path }, query());

/** Both paths are absolute. */
export async function move(path: string, to: string): Promise<void> {
  // Read first: a folder that is listed meanwhile drops the drafts of names that it no longer has.
  const drafts = draftsAt(path).map((each) => [to + each.slice(path.length), draftOf(each)] as const);
  await api.post(`${FILES}/move`, { path, to }, query());
  dropDrafts(path);
  dropDrafts(to);
  for (const [place, draft] of drafts) setDraft(place, draft);
}

/** `path` is absolute. */
export async function remove(path: string): Promise<void> {
  await api.delete(FILES, query({ path, recursive: true }));
  dropDrafts(path);
}

/** A `version` of null creates the file. */
export function saveText(path: string, text: string, version: string | null): Promise<TextFile> {
  return api.put<TextFile>(`${FILES}/text`, { path, text, version }, query());
}

/** The pages of a folder, joined. */
export type Listing = Pick<FileListing, "entries" | "next">;

export async function list(path: string): Promise<Listing> {
  const all: Listing = { entries: [], next: "" };
  while (all.next !== null && all.entries.length < MOST_ENTRIES) {
    const page = await api.get<FileListing>(FILES, query({ path, after: all.next }));
    all.entries.push(...page.entries);
    all.next = page.entries.length ? page.next : null;
  }
  return all;
}

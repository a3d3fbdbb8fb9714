/** The file routes, for the machine that is chosen. */
import { api, downloadByTicket, request, withQuery } from "../core/api";
import { machineParam } from "../core/machines";

const FILES = "/api/v1/files";
const MOST_ENTRIES = 20_000;

export interface Entry {
  name: string;
  kind: "file" | "folder" | "other";
  size: number;
  modified: number;
  link: string | null;
}

export interface Found {
  path: string;
  entry: Entry;
}

export interface TextFile {
  text: string;
  encoding: string;
  newline: "lf" | "crlf" | "cr" | "mixed";
  version: string;
}

export interface Listing {
  entries: Entry[];
  /** Set if there is more than `entries`. */
  next: string | null;
}

const query = (rest: object = {}) => ({ ...rest, machine: machineParam.value });

export const find = (path: string) => api.get<Found>(`${FILES}/entry`, query({ path }));
export const readText = (path: string) => api.get<TextFile>(`${FILES}/text`, query({ path }));
export const makeFolder = (path: string) => api.post(`${FILES}/folders`, { path }, query());
export const move = (path: string, to: string) => api.post(`${FILES}/move`, { path, to }, query());
export const remove = (path: string) => api.delete(FILES, query({ path, recursive: true }));
export const contentUrl = (path: string, existing?: string) => withQuery(`${FILES}/content`, query({ path, existing }));
export const readBytes = async (path: string) => (await request(contentUrl(path))).arrayBuffer();
export const download = (path: string) => downloadByTicket(`${FILES}/downloads`, { path }, query());

/** A `version` of null creates the file. */
export function saveText(path: string, text: string, version: string | null): Promise<TextFile> {
  return api.put<TextFile>(`${FILES}/text`, { path, text, version }, query());
}

export async function list(path: string): Promise<Listing> {
  const all: Listing = { entries: [], next: "" };
  while (all.next !== null && all.entries.length < MOST_ENTRIES) {
    const page = await api.get<Listing>(FILES, query({ path, after: all.next }));
    all.entries.push(...page.entries);
    all.next = page.entries.length ? page.next : null;
  }
  return all;
}

/** Calls the gateway's HTTP API as the paired device. */
import { loseSession, session } from "./session";
import type { Download, DownloadLink, ErrorBody } from "./shapes.generated";

const TIMEOUT_MS = 120_000;
const UNREACHABLE = "Cannot reach the server. Check your connection and try again.";

/** A failed call. `status` is 0 when no answer came; `message` is fit to show. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export type Query = Record<string, string | number | boolean | null | undefined>;

export function withQuery(path: string, query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return pairs.length ? `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(pairs)}` : path;
}

/** The sentence to show for anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function failure(status: number, text: string, token: string | undefined): ApiError {
  let error = new ApiError(status, "http", `The server answered ${status}. Try again in a moment.`);
  try {
    const { code, message } = (JSON.parse(text) as ErrorBody).error;
    error = new ApiError(status, code, message);
  } catch {
    // A proxy's error page says nothing that helps more than the status does.
    return error;
  }
  if (status === 401 && token && token === session.peek()?.token) loseSession(error.message);
  return error;
}

let noting: string[] | undefined;

/** Calls `load`, and adds to `paths` each path that it asks for before its first `await`. */
export function notingPaths<T>(paths: string[], load: () => T): T {
  noting = paths;
  try {
    return load();
  } finally {
    noting = undefined;
  }
}

/** An authorised `fetch` that throws `ApiError` unless the answer is a success. */
export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  noting?.push(path);
  const token = path === "/api/v1/pair" ? undefined : session.peek()?.token;
  const headers = new Headers(init.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...init, headers, credentials: "omit" }).catch(() => {
    throw new ApiError(0, "unreachable", UNREACHABLE);
  });
  if (!response.ok) throw failure(response.status, await response.text(), token);
  return response;
}

async function call<T>(method: string, path: string, body?: unknown, { timed = true } = {}): Promise<T> {
  const payload =
    body === undefined ? {} : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await request(path, { method, signal: timed ? AbortSignal.timeout(TIMEOUT_MS) : null, ...payload });
  const text = await response.text().catch(() => {
    throw new ApiError(0, "unreachable", UNREACHABLE);
  });
  return text ? JSON.parse(text) : (undefined as T);
}

export const api = {
  get: <T>(path: string, query?: Query) => call<T>("GET", withQuery(path, query)),
  post: <T = void>(path: string, body?: unknown, query?: Query) => call<T>("POST", withQuery(path, query), body),
  /** A POST with no time limit, for work that grows with the user's files, such as copying a disk or running a hook. */
  perform: <T = void>(path: string, body?: unknown, query?: Query) =>
    call<T>("POST", withQuery(path, query), body, { timed: false }),
  put: <T = void>(path: string, body?: unknown, query?: Query) => call<T>("PUT", withQuery(path, query), body),
  patch: <T = void>(path: string, body?: unknown, query?: Query) => call<T>("PATCH", withQuery(path, query), body),
  delete: <T = void>(path: string, query?: Query) => call<T>("DELETE", withQuery(path, query)),
};

/** Asks `path` for a one-time link. The browser saves it by itself, so a large file never fills the page's memory. */
export async function downloadByTicket(path: string, body: unknown, query?: Query): Promise<void> {
  const { url } = await api.post<Download | DownloadLink>(path, body, query);
  Object.assign(document.createElement("a"), { href: url, download: "" }).click();
}

interface UploadOptions {
  method?: "PUT" | "POST";
  /** Called with the fraction sent, from 0 to 1. */
  onProgress?: (fraction: number) => void;
  signal?: AbortSignal;
}

/**
 * Sends a file as a request's body, and meanwhile holds the page against leaving and updates. It uses XMLHttpRequest
 * because `fetch` reports no upload progress.
 */
export function upload<T>(path: string, file: Blob, options: UploadOptions = {}): Promise<T> {
  return new Promise((resolve, reject) => {
    const token = session.peek()?.token;
    const transfer = new XMLHttpRequest();
    transfer.open(options.method ?? "PUT", path);
    transfer.setRequestHeader("Authorization", `Bearer ${token}`);
    transfer.upload.onprogress = ({ loaded, total }) => options.onProgress?.(total ? loaded / total : 0);
    transfer.onerror = () => reject(new ApiError(0, "unreachable", UNREACHABLE));
    transfer.onabort = () => reject(new ApiError(0, "cancelled", "The upload was cancelled."));
    transfer.onload = () => {
      if (transfer.status >= 300) reject(failure(transfer.status, transfer.responseText, token));
      else resolve(JSON.parse(transfer.responseText || "null"));
    };
    const holdPage = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", holdPage);
    transfer.onloadend = () => removeEventListener("beforeunload", holdPage);
    transfer.send(file);
    if (options.signal?.aborted) transfer.abort();
    options.signal?.addEventListener("abort", () => transfer.abort());
  });
}

/** The one socket that brings live events, and tells the server what this page shows. */
import { effect, signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { type ApiError, api } from "./api";
import { session } from "./session";
import type { ServerSends } from "./shapes.generated";
import { LastingSocket } from "./socket";

type FeedEvent = ServerSends["/api/v1/feed"];
type Handler<T> = (event: Extract<FeedEvent, { type: T }>) => void;

export const connection = signal<"connecting" | "online" | "offline">("connecting");

/** Why the server will not serve this user, who may be suspended. Empty while it does. */
export const refusal = signal("");

/** Counts connections. Events are not replayed, so whatever was fetched is stale when this changes. */
export const feedEpoch = signal(0);

const pageVisible = signal(!document.hidden);
document.addEventListener("visibilitychange", () => {
  pageVisible.value = !document.hidden;
});

const listeners = new Set<(event: FeedEvent) => void>();

/** Hears events of one type. Returns the way to stop. */
export function onFeed<T extends FeedEvent["type"]>(type: T, handle: Handler<T>): () => void {
  const listener = (event: FeedEvent) => {
    if (event.type === type) handle(event as Parameters<Handler<T>>[0]);
  };
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Calls `reload` now, after each reconnection, and whenever what one of `paths` gives may have changed. */
export function followPaths(paths: () => string[], reload: () => unknown): () => void {
  const stops = [
    feedEpoch.subscribe(() => void reload()),
    onFeed("changed", (event) => {
      if (paths().some((path) => event.paths.includes(path.split(/[/?]/, 4).join("/")))) reload();
    }),
  ];
  return () => {
    for (const stop of stops) stop();
  };
}

/** Gives `take` the answer at `path` whenever `followPaths` would reload, unless a later request has begun. */
export function followAnswer<T>(path: string, take: (answer: T) => unknown, alsoChangedBy: string[] = []): () => void {
  let started = 0;
  const reload = async () => {
    const attempt = ++started;
    const answer = await api.get<T>(path);
    if (attempt === started) await take(answer);
  };
  return followPaths(
    () => [path, ...alsoChangedBy],
    () => reload().catch(console.warn),
  );
}

/** `onFeed` for as long as a component is mounted. */
export function useFeed<T extends FeedEvent["type"]>(type: T, handle: Handler<T>): void {
  const latest = useRef(handle);
  latest.current = handle;
  useEffect(() => onFeed(type, (event) => latest.current(event)), [type]);
}

/** Keeps the feed connected until the returned function is called. `place` gives what the page shows. */
export function connectFeed(place: () => string): () => void {
  const presence = () => ({ type: "presence", visible: pageVisible.value, place: place() });
  const socket: LastingSocket = new LastingSocket("/api/v1/feed", {
    opened() {
      socket.send({ type: "auth", token: session.value?.token });
      socket.send(presence());
      socket.send({ type: "ping" });
    },
    received(data) {
      const event: FeedEvent = JSON.parse(data as string);
      if (event.type === "error") return;
      refusal.value = "";
      if (connection.value !== "online") {
        connection.value = "online";
        feedEpoch.value++;
      }
      for (const listener of [...listeners]) listener(event);
    },
    lost(code) {
      connection.value = "offline";
      // If the token is what was refused, this call's 401 ends the session with the server's reason.
      if (code < 4000) return;
      api.get("/api/v1/me").catch((error: ApiError) => {
        if (error.status === 403) refusal.value = error.message;
      });
    },
  });
  const stopPresence = effect(() => void socket.send(presence()));
  return () => {
    stopPresence();
    socket.close();
    connection.value = "connecting";
  };
}

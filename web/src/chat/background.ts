/** Empties the outbox whichever screen shows: when a message is added, after a reconnection, and now and then. */
import { feedEpoch } from "../core/feed";
import { flush, outbox } from "./outbox";

const RETRY_MS = 3_000;

export function start(): () => void {
  let state: "idle" | "sending" | "stopped" = "idle";
  let retry = 0;
  const send = async () => {
    if (state !== "idle") return;
    state = "sending";
    clearTimeout(retry);
    const reached = await flush();
    if (state !== "sending") return;
    state = "idle";
    if (!reached) retry = setTimeout(send, RETRY_MS);
  };
  const stops = [outbox.subscribe(send), feedEpoch.subscribe(send)];
  return () => {
    state = "stopped";
    clearTimeout(retry);
    for (const stop of stops) stop();
  };
}

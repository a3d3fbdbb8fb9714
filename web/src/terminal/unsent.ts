/**
 * Finds out what became of input that a connection left unacknowledged, and tells the user. The machine remembers how
 * much it has had from each viewer, so attaching once more under that viewer's name gives the answer.
 */
import { type Signal, signal } from "@preact/signals";
import { copyText } from "../core/clipboard";
import { session as login } from "../core/session";
import { LastingSocket } from "../core/socket";
import { stored } from "../core/stored";
import { toast } from "../ui";
import { textOf } from "./wire/input-log";
import { type Control, FINAL_CLOSE_CODES, VERSION } from "./wire/protocol";
import type { Inquiry } from "./wire/viewer";

const ENTER = 13;
/** Another window asks the same, or the terminal has no room for a viewer just now. */
const BUSY_CLOSE_CODES = [4409, 4429];

/** They are stored, so that a reload does not lose the question. */
const inquiries = stored<Inquiry[]>("terminal.inquiries", []);
const sockets = new Map<string, LastingSocket>();

/** The draft that input was last added to. */
export const lastKept = signal<{ draft: Signal<string> } | null>(null);

export const draftOf = (machine: string | undefined, name: string) =>
  stored(`terminal.draft.${machine ?? "own"}.${name}`, "");

export function keep(draft: Signal<string>, text: string): void {
  draft.value = [draft.peek(), text].filter(Boolean).join("\n");
  lastKept.value = { draft };
}

/** `arrived` counts the bytes of `input` that the terminal has; null if that can no longer be known. */
export function report(draft: Signal<string>, input: Uint8Array, arrived: number | null): void {
  const rest = input.subarray(arrived ?? 0);
  const text = textOf(rest);
  const say = (words: string) => {
    const action = { label: "Copy", run: () => copyText(text) };
    toast(words, { key: "terminal-unsent", tone: "danger", action: text ? action : undefined });
  };
  if (text) keep(draft, text);
  if (arrived === null) {
    if (text) say("What you typed may have run: its shell was gone before it could answer. It is kept as a draft.");
  } else if (text) {
    say(`What you typed was ${arrived ? "sent only in part. The rest" : "not sent. It"} is kept as a draft.`);
  } else if (rest.includes(ENTER)) {
    say("What you typed is in the terminal, but the Enter after it was not sent.");
  }
}

export function inquire(inquiry: Inquiry): void {
  inquiries.value = [...inquiries.peek(), inquiry];
}

function ask(inquiry: Inquiry): LastingSocket {
  const { viewer, machine, terminal, incarnation, size, seq } = inquiry;
  const settle = (name: string, arrived: number | null) => {
    const input = Uint8Array.from(inquiry.input, (byte) => byte.charCodeAt(0));
    inquiries.value = inquiries.peek().filter((other) => other.viewer !== viewer);
    if (arrived === input.length) toast(`What you typed reached ${name}.`, { key: "terminal-unsent" });
    else report(draftOf(machine, name), input, arrived);
  };
  const hear = (message: Control) => {
    if (message.type === "attached" && message.incarnation === incarnation && message.seq >= seq)
      settle(message.terminal, message.seq - seq);
    else if (message.type === "attached" || message.type === "exit") settle(terminal, null);
  };
  const socket = new LastingSocket("/api/v1/terminal", {
    opened: () => {
      const where = { viewer, machine, terminal, incarnation, create: false, wake: false };
      socket.send({ type: "auth", token: login.peek()?.token });
      socket.send({ type: "attach", version: VERSION, ...where, ...size });
    },
    received: (data) => typeof data === "string" && hear(JSON.parse(data)),
    lost: (code) => FINAL_CLOSE_CODES.includes(code) && !BUSY_CLOSE_CODES.includes(code) && settle(terminal, null),
  });
  return socket;
}

inquiries.subscribe((open) => {
  for (const [viewer, socket] of sockets) {
    if (open.some((inquiry) => inquiry.viewer === viewer)) continue;
    socket.close();
    sockets.delete(viewer);
  }
  for (const inquiry of open) if (!sockets.has(inquiry.viewer)) sockets.set(inquiry.viewer, ask(inquiry));
});

/** A WebSocket that notices when it has silently died, and dials again until it is closed. */

const PING_EVERY_MS = 15_000;
const SILENCE_LIMIT_MS = 10_000;
/** How long a socket has to prove itself when the page comes back to the front. */
const RETURN_LIMIT_MS = 900;
const DIAL_LIMIT_MS = 10_000;
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 3_000;

interface SocketEvents {
  /** A new socket is open; send its first message. */
  opened(): void;
  received(data: string | ArrayBuffer): void;
  /** The socket is gone. Another is dialled unless this calls `close`. */
  lost(code: number, reason: string): void;
}

export class LastingSocket {
  private socket: WebSocket | null = null;
  private failures = 0;
  /** When this socket first spoke. One that says only why it is refused must not be redialled at full speed. */
  private heardAt = 0;
  private retry = 0;
  private deadline = 0;
  private readonly pinger = setInterval(() => this.probe(SILENCE_LIMIT_MS), PING_EVERY_MS);
  private readonly ended = new AbortController();

  /** The server must answer `{"type":"ping"}` with any message. */
  constructor(
    private readonly path: string,
    private readonly events: SocketEvents,
  ) {
    const { signal } = this.ended;
    document.addEventListener("visibilitychange", () => document.hidden || this.check(), { signal });
    addEventListener("online", () => this.check(), { signal });
    this.dial();
  }

  /** Sends bytes as they are and anything else as JSON. Returns false, sending nothing, when there is no socket. */
  send(message: Uint8Array<ArrayBuffer> | object): boolean {
    if (this.socket?.readyState !== WebSocket.OPEN) return false;
    this.socket.send(message instanceof Uint8Array ? (message as Uint8Array<ArrayBuffer>) : JSON.stringify(message));
    return true;
  }

  /** Makes sure, now, that there is a live socket. */
  check(): void {
    if (this.ended.signal.aborted) return;
    this.failures = 0;
    this.stopWaiting();
    if (this.socket?.readyState === WebSocket.OPEN) this.probe(RETURN_LIMIT_MS);
    else this.dial();
  }

  /** Expects some message within `limitMs`, and replaces the socket if none comes. */
  probe(limitMs: number): void {
    if (!this.deadline && this.send({ type: "ping" })) this.waitFor(limitMs);
  }

  close(): void {
    this.ended.abort();
    clearInterval(this.pinger);
    this.discard();
  }

  private dial(): void {
    this.discard();
    const socket = new WebSocket(location.origin.replace(/^http/, "ws") + this.path);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.events.opened();
    socket.onclose = ({ code, reason }) => this.lose(code, reason);
    socket.onmessage = ({ data }) => {
      this.heardAt ||= Date.now();
      this.stopWaiting();
      this.events.received(data);
    };
    this.socket = socket;
    this.waitFor(DIAL_LIMIT_MS);
  }

  private lose(code: number, reason: string): void {
    if (this.heardAt && Date.now() - this.heardAt > LONGEST_RETRY_MS) this.failures = 0;
    this.heardAt = 0;
    this.discard();
    this.events.lost(code, reason);
    if (this.ended.signal.aborted) return;
    const pause = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 1.5 ** this.failures++);
    this.retry = setTimeout(() => this.dial(), pause * (0.5 + Math.random() / 2));
  }

  private waitFor(limitMs: number): void {
    this.deadline = setTimeout(() => this.lose(1006, ""), limitMs);
  }

  private stopWaiting(): void {
    clearTimeout(this.deadline);
    this.deadline = 0;
  }

  private discard(): void {
    clearTimeout(this.retry);
    this.stopWaiting();
    if (!this.socket) return;
    this.socket.onopen = this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
    this.socket = null;
  }
}

/** One viewer's connection to a terminal: attaching, resuming, acknowledging, and input applied once. */
import { signal } from "@preact/signals";
import type { Attached, Screen } from "../../core/shapes.generated";
import { LastingSocket } from "../../core/socket";
import { InputLog, type Withdrawn } from "./input-log";
import { type Control, type EchoMode, FINAL_CLOSE_CODES, Kind, type Size, VERSION } from "./protocol";

const ACK_AT_BYTES = 1024;
const ACK_WITHIN_MS = 30;
/** Input that draws no answer for this long makes the socket prove that it is alive. */
const UNANSWERED_MS = 2_500;
/** No honest screen is this large, and one is held whole before it is drawn. */
const MAX_SCREEN_BYTES = 64 * 1024 * 1024;

export type Target = { token: string } & ({ shared: true } | { shared?: false; terminal: string; machine?: string });

/** What is needed to ask a terminal, later, how much of `input` it has had. */
export interface Inquiry {
  viewer: string;
  machine?: string;
  terminal: string;
  incarnation: number;
  size: Size;
  /** One character a byte. */
  input: string;
  seq: number;
}

type ViewerState =
  | { is: "connecting" | "live" | "reconnecting" }
  | { is: "waiting"; machine: string; reason: string | null }
  | { is: "exited"; status: number; closed: boolean }
  | { is: "refused"; message: string };

/** Where output goes. Each `drawn` must be called once, when its bytes have been drawn or discarded. */
export interface Canvas {
  showScreen(size: Size, parts: Uint8Array[]): void;
  write(data: Uint8Array, drawn: () => void): void;
  beginHistory(size: Size, bytes: number): void;
  writeHistory(data: Uint8Array, drawn: () => void): void;
  abandonHistory(): void;
  /** Whether the last screen's history has been swapped in. */
  readonly hasHistory: boolean;
}

interface ViewerEvents {
  /** Input that will not be sent unless the user says so. `arrived` is as in `Withdrawn`. */
  withheld(input: Uint8Array, arrived: number | null): void;
  /** The viewer closed before it heard whether its input arrived. */
  unanswered(inquiry: Inquiry): void;
  echoed(mode: EchoMode, seq: number): void;
  /** Sequence numbers and the screen start afresh. */
  restarted(): void;
  renamed(name: string): void;
  rang(): void;
}

export class Viewer {
  readonly state = signal<ViewerState>({ is: "connecting" });
  readonly readOnly = signal(false);
  readonly title = signal("");

  private readonly id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  private readonly log = new InputLog(() => Date.now());
  private readonly socket: LastingSocket;
  /** True until the user's wish to wake the machine has reached the server. */
  private wakeWanted = !document.hidden;
  private incarnation?: number;
  private offset?: number;
  private arriving?: { start: Screen; parts: Uint8Array[]; missing: number };
  private historyLines = 0;
  private refusal = "";
  private counts = { drawn: 0, acknowledged: 0 };
  private ackTimer = 0;
  private answerTimer = 0;
  private leaveTimer = 0;
  private closed = false;
  private deliveries: { resolve(delivered: boolean): void; following: string }[] = [];

  constructor(
    private target: Target,
    private size: Size,
    private readonly canvas: Canvas,
    private readonly events: ViewerEvents,
  ) {
    this.socket = new LastingSocket(target.shared ? "/api/v1/shared-terminal" : "/api/v1/terminal", {
      opened: () => this.greet(),
      received: (data) => this.receive(data),
      lost: (code, reason) => this.lose(code, reason),
    });
  }

  get live(): boolean {
    return this.state.peek().is === "live";
  }

  get ended(): boolean {
    return ["exited", "refused"].includes(this.state.peek().is);
  }

  /** Whether it has ever been attached. */
  get found(): boolean {
    return this.incarnation !== undefined;
  }

  /** Sends input now, or when the terminal is back. Returns its last sequence number, or null if it cannot be sent. */
  send(data: Uint8Array): number | null {
    if (this.readOnly.peek() || this.closed) return null;
    this.log.append(data);
    if (this.live) this.flush();
    else this.wake();
    this.answerTimer ||= setTimeout(() => this.socket.probe(UNANSWERED_MS), UNANSWERED_MS);
    return this.log.end;
  }

  /**
   * Resolves to true once all input so far is acknowledged, or to false if it was withheld. `following` is what the
   * caller would send next, which is then withheld with it.
   */
  delivered(following = ""): Promise<boolean> {
    if (this.log.empty) return Promise.resolve(!this.closed);
    return new Promise((resolve) => this.deliveries.push({ resolve, following }));
  }

  resize(size: Size): void {
    if (size.cols === this.size.cols && size.rows === this.size.rows) return;
    this.size = size;
    this.socket.send({ type: "resize", ...size });
  }

  wake(): void {
    this.socket.send({ type: "wake" });
  }

  retry(): void {
    this.socket.check();
  }

  close(): void {
    this.socket.close();
    clearTimeout(this.ackTimer);
    clearTimeout(this.answerTimer);
    clearInterval(this.leaveTimer);
    this.closed = true;
    const { id: viewer, target, incarnation, size } = this;
    const withdrawn = this.log.withdraw();
    if (withdrawn.arrived === null && !target.shared && !this.ended && incarnation !== undefined) {
      const input = Array.from(this.abandon(withdrawn), (byte) => String.fromCharCode(byte)).join("");
      const { machine, terminal } = target;
      this.events.unanswered({ viewer, machine, terminal, incarnation, size, input, seq: withdrawn.seq });
    } else {
      this.withhold(withdrawn);
    }
  }

  /** The user has gone elsewhere. Input still on its way may finish, but nothing waits for a connection. */
  leave(): void {
    const giveUp = () => !this.log.empty && (!this.live || this.log.stale) && this.close();
    if (!this.closed) this.leaveTimer = setInterval(giveUp, UNANSWERED_MS);
    giveUp();
  }

  private greet(): void {
    const { token, shared: _, ...where } = this.target;
    const wake = this.wakeWanted || (!this.log.empty && !this.log.stale);
    const { id: viewer, incarnation, offset } = this;
    this.counts = { drawn: 0, acknowledged: 0 };
    this.refusal = "";
    this.socket.send({ type: "auth", token });
    const wishes = { wake, reopen: false, incarnation, offset };
    this.socket.send({ type: "attach", version: VERSION, viewer, ...where, ...this.size, ...wishes });
  }

  private lose(code: number, reason: string): void {
    this.arriving = undefined;
    if (FINAL_CLOSE_CODES.includes(code))
      this.end({ is: "refused", message: this.refusal || reason || "The server refused this terminal." });
    else this.state.value = { is: "reconnecting" };
  }

  private end(state: ViewerState): void {
    this.state.value = state;
    this.close();
  }

  private receive(data: string | ArrayBuffer): void {
    clearTimeout(this.answerTimer);
    this.answerTimer = 0;
    this.wakeWanted = false;
    if (typeof data === "string") this.obey(JSON.parse(data));
    else this.draw(new Uint8Array(data));
  }

  private obey(message: Control): void {
    switch (message.type) {
      case "machine":
        if (message.state !== "awake")
          this.state.value = { is: "waiting", machine: message.state, reason: message.reason };
        break;
      case "attached":
        this.attach(message);
        break;
      case "screen":
        this.beginScreen(message);
        break;
      case "history":
        this.canvas.beginHistory(message, message.bytes);
        break;
      case "input_ack":
        this.log.acknowledge(message.seq);
        this.flush();
        break;
      case "echo":
        this.events.echoed(message.mode, message.seq);
        break;
      case "title":
        this.title.value = message.title;
        break;
      case "renamed":
        this.rename(message.terminal);
        break;
      case "bell":
        this.events.rang();
        break;
      case "exit":
        // A terminal acknowledges all that its shell got before it says this, but only to a viewer that is attached.
        if (this.live) this.log.settle();
        this.end({ is: "exited", status: message.status, closed: message.closed });
        break;
      case "error":
        // The close code that follows says whether to dial again; its reason is too short to hold the sentence.
        this.refusal = message.message;
        break;
    }
  }

  private attach(message: Attached): void {
    const withheld = this.log.attach(message.incarnation, message.seq);
    if (withheld) this.withhold(withheld);
    if (withheld || !message.resumed) this.events.restarted();
    if (!message.resumed) this.offset = undefined;
    this.incarnation = message.incarnation;
    this.arriving = undefined;
    this.readOnly.value = message.read_only;
    this.title.value = message.title;
    this.state.value = { is: "live" };
    this.rename(message.terminal);
    this.canvas.abandonHistory();
    if (message.resumed) this.askForHistory();
    this.flush();
  }

  private rename(terminal: string): void {
    if (this.target.shared || this.target.terminal === terminal) return;
    this.target = { ...this.target, terminal };
    this.events.renamed(terminal);
  }

  private beginScreen(start: Screen): void {
    if (start.reason === "saved") {
      this.log.sawSaved(start.incarnation);
      // What is already drawn is as good, has its history, and can be resumed from.
      if (this.offset !== undefined && start.incarnation === this.incarnation) return;
    }
    if (start.bytes > MAX_SCREEN_BYTES) {
      this.end({ is: "refused", message: "The machine sent a screen that is too large to draw." });
      return;
    }
    this.offset = undefined;
    this.canvas.abandonHistory();
    this.arriving = { start, parts: [], missing: start.bytes };
    this.addToScreen(new Uint8Array(0));
  }

  /** Screens are drawn only when whole, so that a slow path never shows a blank or half of one. */
  private addToScreen(part: Uint8Array): void {
    if (!this.arriving) return;
    const { start, parts } = this.arriving;
    parts.push(part);
    this.arriving.missing -= part.length;
    if (this.arriving.missing > 0) return;
    this.arriving = undefined;
    this.canvas.showScreen(start, parts);
    this.events.restarted();
    if (start.reason === "saved") return;
    this.offset = start.offset;
    this.historyLines = start.history_lines;
    this.askForHistory();
  }

  private askForHistory(): void {
    if (this.historyLines && !this.canvas.hasHistory) this.socket.send({ type: "history" });
  }

  private draw(frame: Uint8Array): void {
    const payload = frame.subarray(1);
    const counts = this.counts; // A later socket counts from zero, and must not be credited with this.
    const drawn = () => {
      counts.drawn += payload.length;
      if (counts.drawn - counts.acknowledged >= ACK_AT_BYTES) this.acknowledge();
      else this.ackTimer ||= setTimeout(() => this.acknowledge(), ACK_WITHIN_MS);
    };
    if (frame[0] === Kind.output) {
      if (this.offset !== undefined) this.offset += payload.length;
      this.canvas.write(payload, drawn);
    } else if (frame[0] === Kind.history) {
      this.canvas.writeHistory(payload, drawn);
    } else {
      if (frame[0] === Kind.screen) this.addToScreen(payload);
      this.canvas.write(new Uint8Array(0), drawn);
    }
  }

  private acknowledge(): void {
    clearTimeout(this.ackTimer);
    this.ackTimer = 0;
    if (this.counts.drawn === this.counts.acknowledged) return;
    this.counts.acknowledged = this.counts.drawn;
    this.socket.send({ type: "ack", bytes: this.counts.drawn });
  }

  private flush(): void {
    if (this.live) for (const frame of this.log.frames()) this.socket.send(frame);
    if (this.log.empty) for (const { resolve } of this.deliveries.splice(0)) resolve(true);
  }

  /** Tells those who wait for the input that it will not arrive, and returns it with what they would have added. */
  private abandon({ input }: Withdrawn): Uint8Array {
    const waiting = this.deliveries.splice(0);
    for (const { resolve } of waiting) resolve(false);
    return Uint8Array.from([...input, ...new TextEncoder().encode(waiting.map(({ following }) => following).join(""))]);
  }

  private withhold(withdrawn: Withdrawn): void {
    const input = this.abandon(withdrawn);
    if (input.length) this.events.withheld(input, withdrawn.arrived);
  }
}

/** Draws a terminal. xterm.js cannot prepend lines, so history fills a hidden emulator that is then swapped in. */
import { type Signal, signal } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import type { Size } from "../wire/protocol";
import type { Canvas } from "../wire/viewer";
import { appearance } from "./appearance";
import { type EmulatorEvents, openEmulator } from "./emulator";

/** Ends a half-read sequence, then undoes what `Terminal.reset` leaves: a hidden cursor and changed colours. */
const BEFORE_RESET = "\x18\x1b[!p\x1b]104\x07\x1b]110\x07\x1b]111\x07\x1b]112\x07";
/** Beyond this much live output during a transfer, little of the history would be left to show. */
const MAX_COPY_BYTES = 16 * 1024 * 1024;
const SWAP_RETRY_MS = 200;

interface Transfer {
  terminal: Terminal;
  missingBytes: number;
  /** Live output since the history was taken, which the hidden emulator gets after it. */
  copy: Uint8Array[];
  copyBytes: number;
}

export class Display implements Canvas {
  /** The emulator that shows. Whatever listens to one must follow this. */
  readonly terminal: Signal<Terminal>;
  hasHistory = false;
  private transfer?: Transfer;
  private readonly stopStyling: () => void;

  constructor(
    private readonly host: HTMLElement,
    private readonly events: EmulatorEvents,
  ) {
    this.terminal = signal(openEmulator(host, { cols: 80, rows: 24 }, events));
    this.current.element?.classList.add("showing");
    this.stopStyling = appearance.subscribe((options) => {
      this.current.options = options;
      if (this.transfer) this.transfer.terminal.options = options;
    });
  }

  get current(): Terminal {
    return this.terminal.peek();
  }

  /** Calls back once everything written so far has been parsed. */
  afterWrites(then: () => void): void {
    this.current.write("", then);
  }

  showScreen({ cols, rows }: Size, parts: Uint8Array[]): void {
    const terminal = this.current;
    this.hasHistory = false;
    terminal.write(BEFORE_RESET, () => {
      terminal.reset();
      terminal.resize(cols, rows);
    });
    for (const part of parts) terminal.write(part);
  }

  write(data: Uint8Array, drawn: () => void): void {
    this.current.write(data, drawn);
    const transfer = this.transfer;
    if (!transfer) return;
    if (transfer.missingBytes <= 0) {
      transfer.terminal.write(data);
      return;
    }
    transfer.copy.push(data);
    transfer.copyBytes += data.length;
    if (transfer.copyBytes > MAX_COPY_BYTES) this.abandonHistory();
  }

  beginHistory(size: Size, bytes: number): void {
    this.abandonHistory();
    this.transfer = {
      terminal: openEmulator(this.host, size, this.events),
      missingBytes: bytes,
      copy: [],
      copyBytes: 0,
    };
  }

  writeHistory(data: Uint8Array, drawn: () => void): void {
    const transfer = this.transfer;
    if (!transfer || transfer.missingBytes <= 0) {
      drawn();
      return;
    }
    transfer.terminal.write(data, drawn);
    transfer.missingBytes -= data.length;
    if (transfer.missingBytes > 0) return;
    for (const output of transfer.copy.splice(0)) transfer.terminal.write(output);
    this.swapWhenFree(transfer);
  }

  abandonHistory(): void {
    if (this.transfer) retire(this.transfer.terminal);
    this.transfer = undefined;
  }

  dispose(): void {
    this.stopStyling();
    this.abandonHistory();
    retire(this.current);
  }

  /** A swap would take away the text that the user is selecting, so it waits for that. */
  private swapWhenFree(transfer: Transfer): void {
    if (this.transfer !== transfer) return;
    transfer.terminal.write("", () => {
      if (this.transfer !== transfer) return;
      if (this.current.hasSelection()) setTimeout(() => this.swapWhenFree(transfer), SWAP_RETRY_MS);
      else this.swap(transfer.terminal);
    });
  }

  private swap(next: Terminal): void {
    const old = this.current;
    const scrolledUp = old.buffer.active.baseY - old.buffer.active.viewportY;
    this.transfer = undefined;
    this.hasHistory = true;
    next.element?.classList.add("showing");
    if (scrolledUp) requestAnimationFrame(() => next.scrollLines(-scrolledUp));
    this.terminal.value = next;
    retire(old);
  }
}

/** Lets queued writes finish first, because their callbacks are the acknowledgements. */
function retire(terminal: Terminal): void {
  terminal.element?.classList.remove("showing");
  terminal.write("", () => setTimeout(() => terminal.dispose()));
}

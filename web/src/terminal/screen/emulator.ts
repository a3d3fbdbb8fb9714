/** Makes an xterm.js that only draws: it takes no keys, answers no query, and obeys no unsafe sequence. */
import "@xterm/xterm/css/xterm.css";
import "./adopted-style";
import { Terminal } from "@xterm/xterm";
import { HISTORY_LINES, type Size } from "../wire/protocol";
import { appearance } from "./appearance";
import { type Cell, isWebAddress, linksOnLine } from "./links";
import { MachineWidths } from "./widths";

/** All that xterm.js may say: mouse reports, focus reports, and the arrows that a wheel stands for. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are escape sequences
const REPORT = /^\x1b(\[<[\d;]+[Mm]|\[[IO]|[[O][AB])$/;

export interface EmulatorEvents {
  report(from: Terminal, data: Uint8Array): void;
  /** A program wants this on the clipboard. */
  offerCopy(text: string): void;
  openLink(url: string): void;
  /** The terminal was clicked, and would take the keyboard. */
  wantFocus(): void;
}

function decodeBase64(encoded: string): string {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0)));
  } catch {
    return "";
  }
}

function guard(terminal: Terminal, events: EmulatorEvents): void {
  // OSC 52: a read ("?") is not base64, so it gets nothing. A write is only ever offered.
  terminal.parser.registerOscHandler(52, (data) => {
    const text = decodeBase64(data.slice(data.indexOf(";") + 1));
    if (text) events.offerCopy(text);
    return true;
  });
  // OSC 8: claiming the sequence keeps xterm.js from making a link. An empty address ends one.
  terminal.parser.registerOscHandler(8, (data) => {
    const address = data.slice(data.indexOf(";") + 1);
    return address !== "" && !isWebAddress(address);
  });
  terminal.onData((data) => REPORT.test(data) && events.report(terminal, new TextEncoder().encode(data)));
  terminal.onBinary((data) =>
    events.report(
      terminal,
      Uint8Array.from(data, (character) => character.charCodeAt(0)),
    ),
  );
}

function underlineLinks(terminal: Terminal, events: EmulatorEvents): void {
  const position = ({ col, line }: Cell) => ({ x: col + 1, y: line + 1 });
  terminal.registerLinkProvider({
    provideLinks(y, provide) {
      const links = linksOnLine(terminal, y - 1).map(({ url, start, end }) => ({
        text: url,
        range: { start: position(start), end: position(end) },
        activate: () => events.openLink(url),
      }));
      provide(links);
    },
  });
}

export function openEmulator(host: HTMLElement, { cols, rows }: Size, events: EmulatorEvents): Terminal {
  const terminal = new Terminal({
    ...appearance.peek(),
    cols,
    rows,
    scrollback: HISTORY_LINES,
    allowProposedApi: true,
    macOptionClickForcesSelection: true,
    linkHandler: { activate: (_, url) => events.openLink(url) },
  });
  terminal.loadAddon(new MachineWidths());
  terminal.open(host);
  // The app's own field takes the keys, and keeps the keyboard up while one emulator replaces another.
  const unused = terminal.textarea as HTMLTextAreaElement;
  unused.hidden = true;
  unused.focus = events.wantFocus;
  // xterm.js draws no cursor until it has had the focus once.
  showFocus(terminal, true);
  showFocus(terminal, false);
  guard(terminal, events);
  underlineLinks(terminal, events);
  return terminal;
}

/** Draws the cursor as focused or not, and tells a program that asked for focus reports. */
export function showFocus(terminal: Terminal, focused: boolean): void {
  terminal.textarea?.dispatchEvent(new FocusEvent(focused ? "focus" : "blur"));
}

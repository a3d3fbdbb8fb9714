/** Finds web addresses on the screen, also ones that a program wrapped and indented by itself. */
import type { IBuffer, Terminal } from "@xterm/xterm";

/** A place in the buffer; `line` counts from the oldest line of history. */
export interface Cell {
  col: number;
  line: number;
}

interface Link {
  url: string;
  start: Cell;
  /** The last cell, inclusive. */
  end: Cell;
}

const MAX_LINK_LINES = 64;
/** Programs that wrap text themselves stop at most this far short of the right edge. */
const RIGHT_MARGIN_COLS = 4;
const ADDRESS = /https?:\/\/[!#-&(-;=?-[\]_a-~]+/g;
const REMAINDER = /^( *)([!#-&(-;=?-[\]_a-~]+)(.*)$/;
const PROMPT_END = /[$#]$/;

export function isWebAddress(text: string): boolean {
  try {
    return ["http:", "https:"].includes(new URL(text).protocol);
  } catch {
    return false;
  }
}

/** One character a column, so that an index is a column. What is not ASCII is in no address. */
function columns(buffer: IBuffer, line: number): string {
  const row = buffer.getLine(line);
  let text = "";
  for (let col = 0; row && col < row.length; col++) {
    const characters = row.getCell(col)?.getChars() || " ";
    text += characters.length === 1 ? characters : "\ufffd";
  }
  return text.trimEnd();
}

/** Follows an address that starts at `start` over the lines that it was wrapped onto. */
function follow(buffer: IBuffer, cols: number, start: Cell, first: string): { url: string; cells: Cell[] } {
  const cellsOf = (text: string, from: Cell) => Array.from(text, (_, index) => ({ ...from, col: from.col + index }));
  let url = first;
  const cells = cellsOf(first, start);
  let edge = start.col + first.length;
  let block: { indent: number; edge: number } | undefined;
  for (let line = start.line + 1; line < start.line + MAX_LINK_LINES; line++) {
    const [, spaces = "", piece, rest] = REMAINDER.exec(columns(buffer, line)) ?? [];
    if (!piece || edge < columns(buffer, line - 1).length) break;
    const indent = spaces.length;
    if (buffer.getLine(line)?.isWrapped && indent === 0) {
      if (edge < cols) break;
    } else {
      const filled = edge >= cols - RIGHT_MARGIN_COLS || indent + piece.length === edge;
      const continues = block ? indent === block.indent && edge === block.edge : filled && !rest;
      if (!continues || /^https?:/.test(piece) || PROMPT_END.test(piece)) break;
      block ??= { indent, edge };
    }
    url += piece;
    cells.push(...cellsOf(piece, { col: indent, line }));
    edge = indent + piece.length;
  }
  return { url, cells };
}

/** Drops the sentence's punctuation, and a bracket that closes one opened before the address. */
function trimmed(url: string): string {
  const count = (character: string) => url.split(character).length;
  const opener = { ")": "(", "]": "[", "}": "{" }[url.slice(-1)];
  const foreign = opener ? count(url.slice(-1)) > count(opener) : /[.,:;!?]$/.test(url);
  return foreign ? trimmed(url.slice(0, -1)) : url;
}

/** The addresses that have a part on `line`. */
export function linksOnLine(terminal: Pick<Terminal, "buffer" | "cols">, line: number): Link[] {
  const buffer = terminal.buffer.active;
  const links: Link[] = [];
  for (let from = Math.max(0, line - MAX_LINK_LINES); from <= line; from++) {
    if (!buffer.getLine(from)?.translateToString().includes("://")) continue;
    for (const match of columns(buffer, from).matchAll(ADDRESS)) {
      const start = { col: match.index, line: from };
      const found = follow(buffer, terminal.cols, start, match[0]);
      const url = trimmed(found.url);
      const end = found.cells[url.length - 1];
      if (end && end.line >= line && isWebAddress(url)) links.push({ url, start, end });
    }
  }
  return links;
}

/** xterm.js shows the target of an OSC 8 link only to a mouse, so a finger needs these private parts. */
interface HyperlinkParts {
  _core: { _oscLinkService: { getLinkData(id: number): { uri: string } | undefined } };
}

function hyperlinkAt(terminal: Terminal, { col, line }: Cell): string | undefined {
  const cell = terminal.buffer.active.getLine(line)?.getCell(col) as { extended?: { urlId: number } } | undefined;
  return (terminal as unknown as HyperlinkParts)._core._oscLinkService.getLinkData(cell?.extended?.urlId ?? 0)?.uri;
}

export function linkAt(terminal: Terminal, cell: Cell): string | undefined {
  const index = ({ col, line }: Cell) => line * terminal.cols + col;
  const covers = ({ start, end }: Link) => index(start) <= index(cell) && index(cell) <= index(end);
  return hyperlinkAt(terminal, cell) ?? linksOnLine(terminal, cell.line).find(covers)?.url;
}

/** The messages of docs/reference/terminal-protocol.md, as a viewer sees them. */
import type { Echo, ServerSends } from "../../core/shapes.generated";

export const VERSION = 1;
export const MAX_COLS = 1000;
export const MAX_ROWS = 500;
export const HISTORY_LINES = 10_000;
export const MAX_INPUT_FRAME_BYTES = 32 * 1024;
export const INPUT_WINDOW_BYTES = 256 * 1024;

/** The first byte of a binary frame from the server. */
export const Kind = { output: 1, screen: 2, history: 3 } as const;

/** Close codes after which dialling again would not help. */
export const FINAL_CLOSE_CODES = [4400, 4401, 4403, 4404, 4409, 4429];

export interface Size {
  cols: number;
  rows: number;
}

export type EchoMode = Echo["mode"];

export type Control = ServerSends["/api/v1/terminal"];

export function inputFrame(incarnation: number, seq: number, data: Uint8Array): Uint8Array<ArrayBuffer> {
  const frame = new Uint8Array(17 + data.length);
  const header = new DataView(frame.buffer);
  header.setUint8(0, 1);
  header.setBigUint64(1, BigInt(incarnation));
  header.setBigUint64(9, BigInt(seq));
  frame.set(data, 17);
  return frame;
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { InputLog, textOf } from "../src/terminal/wire/input-log";
import { INPUT_WINDOW_BYTES, MAX_INPUT_FRAME_BYTES } from "../src/terminal/wire/protocol";

const bytes = (text) => new TextEncoder().encode(text);

/** The frames that may go now, each as its sequence number and text. */
const drain = (log) =>
  Array.from(log.frames(), (frame) => [
    Number(new DataView(frame.buffer).getBigUint64(9)),
    new TextDecoder().decode(frame.subarray(17)),
  ]);

/** A log that has sent `text` to incarnation 1, and heard nothing. */
function sent(text, now = () => 0) {
  const log = new InputLog(now);
  log.attach(1, 0);
  log.append(bytes(text));
  drain(log);
  return log;
}

test("after a reconnection only what the terminal lacks goes again", () => {
  const log = sent("hello");
  assert.deepEqual(drain(log), []);
  assert.equal(log.attach(1, 2), null);
  assert.deepEqual(drain(log), [[2, "llo"]]);
});

test("input for a terminal that has restarted is withheld, and may have run", () => {
  const log = sent("rm -r .\r");
  assert.deepEqual(log.attach(2, 0), { input: bytes("rm -r .\r"), seq: 0, arrived: null });
  assert.deepEqual(drain(log), []);
});

test("input is withheld after a long outage, with how much of it arrived", () => {
  let now = 0;
  const log = sent("make\r", () => now);
  now = 31_000;
  assert.deepEqual(log.attach(1, 3), { input: bytes("make\r"), seq: 0, arrived: 3 });
  log.append(bytes("x"));
  assert.deepEqual(drain(log), [[3, "x"]]);
});

test("what is typed before the first attach runs, unless it was typed over another terminal's saved screen", () => {
  for (const [saved, expected] of [
    [undefined, [[0, "ls"]]],
    [7, [[0, "ls"]]],
    [6, []],
  ]) {
    const log = new InputLog(() => 0);
    if (saved) log.sawSaved(saved);
    log.append(bytes("ls"));
    log.attach(7, 0);
    assert.deepEqual(drain(log), expected);
  }
});

test("a long paste goes in bounded frames, as acknowledgements open the window", () => {
  const log = sent("");
  log.append(bytes(`${"x".repeat(INPUT_WINDOW_BYTES)}end`));
  const sizes = drain(log).map(([, text]) => text.length);
  assert.deepEqual(sizes, Array(INPUT_WINDOW_BYTES / MAX_INPUT_FRAME_BYTES).fill(MAX_INPUT_FRAME_BYTES));
  log.acknowledge(2);
  assert.deepEqual(drain(log), [[INPUT_WINDOW_BYTES, "en"]]);
});

test("withheld keys read as the text that they would have typed", () => {
  assert.equal(textOf(bytes("ec😀\x7fho\x1b[A\x1bOP\x03 a\rb\r")), "echo a\nb");
});

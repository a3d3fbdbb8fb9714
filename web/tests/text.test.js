import assert from "node:assert/strict";
import { test } from "node:test";
import { count, formatBytes } from "../src/core/format";
import { plainOutput, reveal } from "../src/core/reveal";

test("characters that hide or reorder a command are spelled out, and emoji stay whole", () => {
  assert.equal(reveal("ls\u202e\r\x1b\u{e0041}"), "ls⟨U+202E⟩⟨U+000D⟩⟨U+001B⟩⟨U+E0041⟩");
  assert.equal(reveal("a\n\t👩\u200d💻"), "a\n\t👩\u200d💻");
});

test("output loses its colours and titles, and a redrawn line keeps its last state", () => {
  assert.equal(plainOutput("\x1b]0;title\x07\x1b[1;31mred\x1b[0m\r\n10%\r100%\r\n"), "red\n100%");
});

test("sizes and counts read as people write them", () => {
  assert.deepEqual([0, 999, 1500, 25e6, 3e15].map(formatBytes), ["0 B", "999 B", "1.5 kB", "25 MB", "3000 TB"]);
  assert.deepEqual([count(1, "step"), count(1200, "entry", "entries")], ["1 step", "1,200 entries"]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { encodeKey, encodePaste, straighten } from "../src/terminal/input/keys";

test("keys send what xterm's do", () => {
  for (const [chord, applicationCursor, expected] of [
    [{ key: "c", ctrl: true }, false, "\x03"],
    [{ key: " ", ctrl: true }, false, "\0"],
    [{ key: "b", ctrl: true, alt: true }, false, "\x1b\x02"],
    [{ key: "Tab", shift: true }, false, "\x1b[Z"],
    [{ key: "ArrowUp" }, false, "\x1b[A"],
    [{ key: "ArrowUp" }, true, "\x1bOA"],
    [{ key: "ArrowLeft", ctrl: true }, true, "\x1b[1;5D"],
    [{ key: "F1" }, false, "\x1bOP"],
    [{ key: "Delete", shift: true }, false, "\x1b[3;2~"],
    [{ key: "😀" }, false, "😀"],
    [{ key: "CapsLock", alt: true }, false, undefined],
  ])
    assert.equal(encodeKey(chord, applicationCursor), expected, JSON.stringify(chord));
});

test("a paste cannot end its bracket", () => {
  assert.equal(encodePaste("a\x1b[201~\x9b\r\n\tb\n", true), "\x1b[200~a[201~\r\tb\r\x1b[201~");
  assert.equal(encodePaste("a\nb", false), "a\rb");
});

test("smart punctuation becomes what was typed", () => {
  assert.equal(straighten("git commit —amend -m “it’s”"), `git commit --amend -m "it's"`);
});

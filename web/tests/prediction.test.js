import assert from "node:assert/strict";
import { test } from "node:test";
import { Predictor } from "../src/terminal/screen/prediction";

const ERASE = "\x7f";

/** A prompt, on a path whose echoes take `echoMs`. */
function prompt(echoMs = 200) {
  let [screen, now, seq] = ["$ ", 0, 0];
  const predictor = new Predictor({ cursor: () => screen.length, characterAt: (at) => screen[at] }, () => now);
  predictor.hinted("line", 0);
  return {
    type(keys) {
      for (const key of keys) predictor.typed(key, ++seq);
    },
    echo(text) {
      now += echoMs;
      screen += text;
      predictor.compare();
    },
    hint: (mode) => predictor.hinted(mode, seq),
    guessed: () => [...(predictor.shown()?.cells ?? [])].map(([at, character]) => `${at}${character}`),
  };
}

/** One that has echoed an `l`. */
function echoing(echoMs) {
  const line = prompt(echoMs);
  line.type("l");
  line.echo("l");
  return line;
}

test("nothing is guessed until the program has echoed, and each echo then replaces its guess", () => {
  const line = prompt();
  line.type("abc");
  assert.deepEqual(line.guessed(), []);
  line.echo("a");
  assert.deepEqual(line.guessed(), ["3b", "4c"]);
  line.echo("b");
  assert.deepEqual(line.guessed(), ["4c"]);
});

test("nothing is guessed on a fast path", () => {
  const line = echoing(5);
  line.type("s");
  assert.deepEqual(line.guessed(), []);
});

for (const [name, key] of Object.entries({ Enter: "\r", "a wide character": "漢", Escape: "\x1b" })) {
  test(`what is typed after ${name} is not shown before an echo`, () => {
    const line = echoing();
    line.type(`${key}password`);
    assert.deepEqual(line.guessed(), []);
  });
}

test("a prompt that echoes stars earns no trust from a star in the password", () => {
  const line = echoing();
  line.type("\r*secret");
  line.echo("*");
  assert.deepEqual(line.guessed(), []);
});

for (const mode of ["hidden", "raw"]) {
  test(`a program that takes a key in ${mode} mode and shows nothing ends the guessing`, () => {
    const line = echoing();
    line.type("x");
    assert.deepEqual(line.guessed(), ["3x"]);
    line.hint(mode);
    line.type("y");
    assert.deepEqual(line.guessed(), []);
  });
}

test("an erasure is guessed over what was typed, and never over the prompt", () => {
  const line = echoing();
  line.type(ERASE);
  assert.deepEqual(line.guessed(), ["2 "]);
  line.type(ERASE);
  assert.deepEqual(line.guessed(), []);
});

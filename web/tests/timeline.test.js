import assert from "node:assert/strict";
import { test } from "node:test";
import { Timeline } from "../src/chat/timeline";

const fold = (...events) => new Timeline(events.map((event, index) => ({ seq: index + 1, at: index, event })));
const shown = ({ items }) => items.map((item) => item.message?.id ?? item.state ?? item.text ?? item.kind);
const message = (id) => ({ type: "message", id });
const delivered = (...message_ids) => ({ type: "delivered", message_ids, images: [] });
const reply = (...content) => ({ type: "reply", content });
const use = (id) => ({ type: "tool_use", id, name: "bash", input: {} });
const started = (call_id) => ({ type: "tool_started", call_id });
const finished = (call_id, outcome) => ({ type: "tool_finished", call_id, outcome, output: call_id, images: [] });
const ended = (outcome, partial_text = "") => ({ type: "turn_ended", outcome, partial_text });
const prepared = (setup, output) => ({ type: "prepared", directory: "~/app", setup, output });

test("a message sent in mid-turn waits, and is placed where the model saw it", () => {
  const events = [message("a"), delivered("a"), message("b"), message("c"), reply({ type: "text", text: "Hi" })];
  assert.deepEqual(shown(fold(...events)), ["a", "Hi"]);
  const later = fold(...events, delivered("b"));
  assert.deepEqual(shown(later), ["a", "Hi", "b"]);
  assert.deepEqual(later.queued, [message("c")]);
  assert.deepEqual(shown(fold(...events, ended("done"))), ["a", "Hi", "b", "c"]);
});

test("results join their calls in any order, and an id used again is a new call", () => {
  const { items } = fold(reply(use("x"), use("y")), finished("y", "error"), finished("x", "ok"), reply(use("x")));
  assert.deepEqual(shown({ items }), ["ok", "error", "pending"]);
  assert.deepEqual(
    items.map(({ output }) => output),
    ["x", "y", ""],
  );
});

test("a cut turn keeps its partial text, and tells a call that may have run from one that never did", () => {
  const timeline = fold(reply(use("x"), use("y")), started("x"), ended("stopped", "I was"));
  assert.deepEqual(shown(timeline), ["unknown", "skipped", "I was", "end"]);
  assert.equal(new Set(timeline.items.map(({ key }) => key)).size, 4);
});

test("a call waits for its approval, and shows the user's words unless it was withdrawn", () => {
  const asked = [reply(use("x")), { type: "asked", approval_id: "p", call_id: "x" }];
  assert.deepEqual(shown(fold(...asked)), ["waiting"]);
  for (const [state, expected] of [
    ["allowed", ["pending", "words"]],
    ["denied", ["denied", "words"]],
    ["withdrawn", ["pending", ""]],
  ]) {
    const [call] = fold(...asked, { type: "answered", approval_id: "p", state, answer: "words" }).items;
    assert.deepEqual([call.state, call.answer], expected);
  }
});

test("whatever a guest puts in a block, the page gets text and a record", () => {
  const { items } = fold(reply({ type: "text", text: { a: 1 } }, {}, { type: "tool_use", name: 7, input: [1] }));
  assert.deepEqual(
    items.map(({ name, input }) => [name, input]),
    [["", {}]],
  );
});

test("only the last of a run of retries shows", () => {
  const { items } = fold({ type: "retrying", attempt: 1 }, { type: "retrying", attempt: 2 });
  assert.deepEqual(
    items.map(({ retry }) => retry.attempt),
    [2],
  );
});

test("a set-up's end joins its start, and a stop skips it", () => {
  const { items, settingUp } = fold(prepared("running", "cloned"), prepared("failed", "no npm"));
  assert.deepEqual([items.length, items[0].setup, items[0].output], [1, "failed", "cloned\nno npm"]);
  assert.equal(settingUp, undefined);
  assert.equal(fold(prepared("running", ""), ended("stopped")).items[0].setup, "skipped");
});

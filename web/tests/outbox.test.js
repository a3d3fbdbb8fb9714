import "./page";
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { draftOf, EMPTY, NEW } from "../src/chat/draft";
import { flush, outbox, post, receipts, setProblem } from "../src/chat/outbox";

let requests;

/** Answers each request with the status that `statusOf` gives for its body. 0 is no answer. */
function serve(statusOf = () => 200) {
  globalThis.fetch = async (path, init) => {
    const body = JSON.parse(init.body);
    requests.push({ path, ...body });
    const status = statusOf(body);
    if (!status) throw new TypeError("Failed to fetch");
    return Response.json(status === 200 ? { seq: 1 } : { error: { code: "refused", message: "No." } }, { status });
  };
}

const write = (conversationId, text, more) => post({ conversationId, text, attachments: [], ...more });
const texts = (messages) => messages.map(({ text }) => text);

beforeEach(() => {
  requests = [];
  outbox.value = [];
  receipts.value = [];
  draftOf(NEW).value = EMPTY;
});

for (const status of [0, 401, 408, 502, 503, 504]) {
  test(`after status ${status} the messages stay stored, and go again in order under the same ids`, async () => {
    write("c", "one");
    write("c", "two");
    serve(() => status);
    assert.equal(await flush(), false);
    assert.deepEqual(texts(JSON.parse(localStorage.getItem("roost.v1.chat.outbox"))), ["one", "two"]);
    serve();
    assert.equal(await flush(), true);
    assert.deepEqual(texts(requests), ["one", "one", "two"]);
    assert.equal(requests[0].id, requests[1].id);
    assert.notEqual(requests[1].id, requests[2].id);
    assert.deepEqual([outbox.value, texts(receipts.value)], [[], ["one", "two"]]);
  });
}

test("a refused message holds back its own conversation alone, until the user tries again", async () => {
  write("c", "refused");
  write("c", "after");
  write("d", "elsewhere");
  serve(({ text }) => (text === "refused" ? 429 : 200));
  await flush();
  await flush();
  assert.deepEqual(texts(requests), ["refused", "elsewhere"]);
  assert.equal(outbox.value[0].problem, "No.");
  serve();
  setProblem(outbox.value[0].id, undefined);
  await flush();
  assert.deepEqual(texts(requests.slice(2)), ["refused", "after"]);
});

test("a first message creates its conversation on its machine, and carries the mode that was shown", async () => {
  write("c", "hello", { mode: "ask", opens: { conversation: { directory: "~/app" }, machine: "m" } });
  serve();
  await flush();
  assert.deepEqual(requests[0], { path: "/api/v1/conversations?machine=m", id: "c", directory: "~/app" });
  assert.deepEqual([requests[1].path, requests[1].mode], ["/api/v1/conversations/c/messages", "ask"]);
});

test("all that the user wrote to a deleted conversation becomes the new draft, in order", async (context) => {
  context.mock.timers.enable(); // The toast's timer would keep the process alive.
  write("gone", "one", { attachments: ["a.png"] });
  write("gone", "Continue.", { nudge: true });
  write("gone", "two");
  draftOf("gone").value = { text: "three", attachments: [] };
  serve(() => 404);
  await flush();
  assert.deepEqual(draftOf(NEW).value, { text: "one\n\ntwo\n\nthree", attachments: ["a.png"] });
  assert.deepEqual([outbox.value, draftOf("gone").value], [[], EMPTY]);
});

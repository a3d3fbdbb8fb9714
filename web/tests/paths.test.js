import "./page";
import assert from "node:assert/strict";
import { test } from "node:test";
import { fragment, segments } from "../src/core/router";
import { inside, nameOf, parentOf, pathAt, placeFor, trail } from "../src/files/paths";

test("every path comes back whole from its place", () => {
  for (const path of ["~", "/", "~/src", "/etc/hosts", "~/a b/100%/#1?x=y", "~/~", "~/%2F", "~/é\n漢"]) {
    fragment.value = placeFor(path);
    assert.equal(pathAt(segments.value.slice(1)), path);
  }
});

test("a mistyped escape in a place is taken as it is", () => {
  fragment.value = "/files/~/100%?q=1";
  assert.deepEqual(segments.value, ["files", "~", "100%"]);
});

test("a trail ends at home or at the root", () => {
  assert.deepEqual(trail("~/a/b").map(nameOf), ["Home", "a", "b"]);
  assert.deepEqual(trail("/etc/ssh"), ["/", "/etc", "/etc/ssh"]);
  assert.equal(nameOf("/"), "/");
});

test("what is inside a folder has it as its parent", () => {
  for (const folder of ["/", "~", "/etc"]) assert.equal(parentOf(inside(folder, "x")), folder);
  assert.equal(inside("/", "x"), "/x");
});

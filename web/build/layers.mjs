/** Holds the folders of `src` to their layers, which rules out a cycle between them. */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** A folder imports only from itself and from rows below its own. */
const LAYERS = [
  ["main.tsx", "assets.d.ts", "worker"],
  ["shell"],
  ["settings"],
  ["chat", "terminal", "memory", "browser", "tools"],
  ["approvals", "previews", "files"],
  ["agent"],
  ["ui"],
  ["core"],
];

const source = fileURLToPath(new URL("../src", import.meta.url));
const areaOf = (path) => path.split("/")[0];
const rowOf = (path) => LAYERS.findIndex((row) => row.includes(areaOf(path)));

function problemsOf(file) {
  if (rowOf(file) < 0) return [`src/${file} is in no layer: add its folder to build/layers.mjs.`];
  return [...readFileSync(join(source, file), "utf8").matchAll(/\b(?:from|import)[\s(]*"(\.[^"]*)"/g)]
    .map(([, path]) => join(dirname(file), path))
    .filter((target) => areaOf(target) !== areaOf(file) && rowOf(target) <= rowOf(file))
    .map((target) => `src/${file} imports ${target}, which is not below it in build/layers.mjs. Move that down.`);
}

const problems = readdirSync(source, { recursive: true })
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap(problemsOf);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length ? 1 : 0;

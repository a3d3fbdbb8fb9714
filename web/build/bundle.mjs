/** Builds the app into the folder that the gateway serves, or into the folder given as an argument. */
import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { brotliCompress, gzip } from "node:zlib";
import { build } from "esbuild";
import { icons } from "./icons.mjs";
import { xtermStyles } from "./xterm-styles.mjs";

const root = resolve(dirname(fileURLToPath(import.meta.url)), "..");
const target = resolve(process.argv[2] ?? join(root, "../server/roost_server/http/static"));
const source = (name) => readFile(join(root, "src", name), "utf8");
const common = {
  absWorkingDir: root,
  bundle: true,
  minify: true,
  write: false,
  target: ["es2022", "safari16.4"],
  logLevel: "warning",
};

/** The page's scripts and its one stylesheet, named by content, and the tags that load them. */
async function assets() {
  const { outputFiles, metafile } = await build({
    ...common,
    entryPoints: { app: "src/main.tsx" },
    outdir: "assets",
    entryNames: "[name]-[hash]",
    chunkNames: "[hash]",
    format: "esm",
    splitting: true,
    metafile: true,
    legalComments: "eof",
    plugins: [xtermStyles],
  });
  const outputOf = (entry) => Object.keys(metafile.outputs).find((name) => metafile.outputs[name].entryPoint === entry);
  const needs = (name) => [
    name,
    ...metafile.outputs[name].imports
      .filter(({ kind }) => kind === "import-statement")
      .flatMap(({ path }) => needs(path)),
  ];
  const main = outputOf("src/main.tsx");
  const styles = metafile.outputs[main].cssBundle;
  // Naming these in the page saves the round trips that finding them one import at a time would take.
  const early = new Set([...needs(main).slice(1), ...needs(outputOf("src/terminal/index.tsx"))]);
  const tags = [
    `<link rel="stylesheet" href="/${styles}">`,
    `<script type="module" src="/${main}"></script>`,
    ...[...early].map((name) => `<link rel="modulepreload" href="/${name}">`),
  ];
  const files = outputFiles
    .map((file) => [relative(root, file.path), file.contents])
    .filter(([name]) => !name.endsWith(".css") || name === styles);
  return { files, tags };
}

/** The service worker, which knows this build's files and changes whenever one of them does. */
async function worker(files) {
  const digest = createHash("sha256");
  for (const [name, contents] of files) digest.update(name).update(contents);
  const { outputFiles } = await build({
    ...common,
    entryPoints: ["src/worker/main.ts"],
    define: {
      BUILD_ID: JSON.stringify(digest.digest("hex").slice(0, 16)),
      BUILD_FILES: JSON.stringify([...files.keys()].map((name) => (name === "index.html" ? "/" : `/${name}`))),
    },
  });
  return outputFiles[0].contents;
}

/** Replaces a file in one step, so that a running server never serves half of it. */
async function put(name, contents) {
  const partial = join(target, `${name}.${process.pid}.partial`);
  await writeFile(partial, contents);
  await rename(partial, join(target, name));
}

async function publish(files) {
  await mkdir(join(target, "assets"), { recursive: true });
  const before = new Set(await readdir(target, { recursive: true }));
  const entrances = ["index.html", "sw.js"];
  const write = async (name) => {
    const contents = files.get(name);
    if (name.startsWith("assets/") && before.has(name)) return;
    if (!name.endsWith(".png")) {
      await put(`${name}.gz`, await promisify(gzip)(contents, { level: 9 }));
      await put(`${name}.br`, await promisify(brotliCompress)(contents));
    }
    await put(name, contents);
  };
  await Promise.all([...files.keys()].filter((name) => !entrances.includes(name)).map(write));
  for (const name of entrances) await write(name);
  for (const name of before) {
    const stale = name.startsWith("assets/") && !files.has(name.replace(/\.(gz|br)$/, ""));
    if (stale) await rm(join(target, name), { force: true });
  }
}

const bundle = await assets();
const files = new Map([
  ...bundle.files,
  ...(await icons(await source("icon.svg"))),
  ["manifest.webmanifest", await source("manifest.json")],
  ["index.html", (await source("index.html")).replace("<!-- bundle -->", bundle.tags.join("\n    "))],
]);
files.set("sw.js", await worker(files));
await publish(files);
console.log(`Built the app: ${files.size} files in ${target}`);

/** Runs the unit tests with Node's runner. They are bundled first, since Node 20 reads no TypeScript. */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const outdir = mkdtempSync(join(tmpdir(), "roost-app-tests-"));
try {
  await build({
    absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
    entryPoints: ["tests/*.test.js"],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    format: "esm",
    external: ["node:*"],
    loader: { ".css": "empty" },
    sourcemap: "inline",
  });
  const options = ["--enable-source-maps", "--test", "--test-reporter=spec", ...process.argv.slice(2)];
  process.exitCode = spawnSync(process.execPath, options, { cwd: outdir, stdio: "inherit" }).status ?? 1;
} finally {
  rmSync(outdir, { recursive: true });
}

/** Draws the app's icons, in each form that a platform asks for, from one SVG. */
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { initWasm, Resvg } from "@resvg/resvg-wasm";

/** @returns {Promise<[string, string | Uint8Array][]>} file names and contents */
export async function icons(svg) {
  await initWasm(await readFile(createRequire(import.meta.url).resolve("@resvg/resvg-wasm/index_bg.wasm")));
  const png = (source, size) => new Resvg(source, { fitTo: { mode: "width", value: size } }).render().asPng();
  // iOS and Android's maskable icons cut their own corners; Android's status bar keeps only the outline.
  const square = svg.replace(/ rx="\d+"/, "");
  const outline = svg.replace(/<rect [^>]*>/, "").replace('viewBox="0 0 512 512"', 'viewBox="96 96 320 320"');
  return [
    ["icon.svg", svg],
    ["icon-180.png", png(square, 180)],
    ["icon-192.png", png(svg, 192)],
    ["icon-512.png", png(svg, 512)],
    ["icon-maskable.png", png(square, 512)],
    ["icon-badge.png", png(outline, 96)],
  ];
}

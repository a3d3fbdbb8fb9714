/** Makes xterm.js style itself through the CSS object model, which a policy without `unsafe-inline` allows. */
import { readFile } from "node:fs/promises";

const REWRITES = [
  // src/terminal/screen/adopted-style.ts defines this element.
  [/\.createElement\("style"\)/g, '.createElement("adopted-style")'],
  [/(\w+)\.setAttribute\("style",`\$\{\1\.getAttribute\("style"\)\|\|""\}\$\{(\w+)\};`\)/g, "$1.style.cssText+=$2"],
];

export const xtermStyles = {
  name: "xterm-styles",
  setup(build) {
    build.onLoad({ filter: /@xterm\/xterm\/lib\/xterm\.mjs$/ }, async ({ path }) => {
      let contents = await readFile(path, "utf8");
      for (const [pattern, replacement] of REWRITES) {
        if (!contents.match(pattern))
          throw new Error(`This xterm.js has no ${pattern}. Update build/xterm-styles.mjs.`);
        contents = contents.replace(pattern, replacement);
      }
      return { contents };
    });
  },
};

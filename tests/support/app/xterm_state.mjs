// Replays streams in headless xterm.js and prints everything that a user or a program could tell apart.
// Input, on stdin: [{cols, rows, stream: base64}]. Output: one state for each.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../../web/package.json", import.meta.url));
const { Terminal } = require("@xterm/headless");
const { MachineWidths } = fromApp("terminal/screen/widths.ts");

function fromApp(path) {
  const source = readFileSync(new URL(`../../../web/src/${path}`, import.meta.url), "utf8");
  const { code } = require("esbuild").transformSync(source, { loader: "ts", format: "cjs" });
  const module = { exports: {} };
  new Function("module", "require", code)(module, require);
  return module.exports;
}

const FLAGS = ["Bold", "Dim", "Italic", "Blink", "Inverse", "Invisible", "Strikethrough", "Overline", "Protected"];

function colour(isDefault, isRgb, value) {
  return isDefault ? "" : `${isRgb ? "#" : "p"}${value}`;
}

function look(terminal, cell) {
  const link = cell.hasExtendedAttrs() && cell.extended.urlId;
  const underline = cell.isUnderline() && cell.getUnderlineStyle();
  return [
    colour(cell.isFgDefault(), cell.isFgRGB(), cell.getFgColor()),
    colour(cell.isBgDefault(), cell.isBgRGB(), cell.getBgColor()),
    FLAGS.filter((flag) => cell[`is${flag}`]()).join("+"),
    underline ? `u${underline}${colour(cell.isUnderlineColorDefault(), cell.isUnderlineColorRGB(), cell.getUnderlineColor())}` : "",
    link ? terminal._core._oscLinkService.getLinkData(link)?.uri : "",
  ].join(",");
}

function lines(terminal, buffer) {
  const found = [];
  for (let y = 0; y < buffer.length; y++) {
    const line = buffer.getLine(y);
    let text = line.isWrapped ? "(wrapped)" : "";
    let current = ",,,,";
    for (let x = 0; x < terminal.cols; x++) {
      const cell = line.getCell(x);
      if (cell.getWidth() === 0 && !cell.getChars()) continue;
      const next = look(terminal, cell);
      if (next !== current) text += `<${next}>`;
      current = next;
      text += cell.getChars() || " ";
    }
    found.push(text.trimEnd());
  }
  return found;
}

function state(terminal, answers) {
  const core = terminal._core;
  const { normal, alternate, active } = terminal.buffer;
  const main = lines(terminal, normal);
  return {
    history: main.slice(0, normal.baseY),
    main: main.slice(normal.baseY),
    alternate: active.type === "alternate" ? lines(terminal, alternate) : null,
    cursor: [active.cursorX, active.cursorY],
    pen: look(terminal, core._inputHandler._curAttrData),
    modes: terminal.modes,
    cursor_hidden: core.coreService.isCursorHidden,
    cursor_shape: [core.coreService.decPrivateModes.cursorStyle, core.coreService.decPrivateModes.cursorBlink],
    mouse_encoding: core.coreMouseService.activeEncoding,
    region: [core.buffer.scrollTop, core.buffer.scrollBottom],
    tabs: Object.keys(core.buffer.tabs).filter((x) => core.buffer.tabs[x] && x > 0 && x < terminal.cols - 1),
    line_drawing: core._charsetService.charset?.q ?? "q",
    answers,
  };
}

const states = [];
for (const { cols, rows, stream } of JSON.parse(readFileSync(0, "utf8"))) {
  const terminal = new Terminal({ cols, rows, scrollback: 10000, allowProposedApi: true, logLevel: "off" });
  terminal.loadAddon(new MachineWidths());
  const answers = [];
  terminal.onData((answer) => answers.push(answer));
  await new Promise((resolve) => terminal.write(Buffer.from(stream, "base64"), resolve));
  states.push(state(terminal, answers));
  terminal.dispose();
}
process.stdout.write(JSON.stringify(states));

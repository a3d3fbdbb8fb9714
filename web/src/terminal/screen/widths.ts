/** Gives each character the width that the machine's emulator gives it, so a redrawn screen matches the live one. */
import { Unicode11Addon } from "@xterm/addon-unicode11";
import type { ITerminalAddon, IUnicodeVersionProvider, Terminal } from "@xterm/xterm";

/** Where libghostty differs from xterm.js's Unicode 11 tables, for widths 0, 1 and 2. Most are newer characters. */
const CORRECTIONS = [
  `5c8-5c9 897-89f 8ca-8d2 b53-b55 c3c d81 ece 115f 180f 1abf-1af0 1dfa 2028-2029 2065 3164 a82c d7b0-d7c6
   d7cb-d7fb ffa0 fff0-fff8 10d69-10d6d 10eab-10eac 10ecb-10ecf 10ef0-10eff 10f82-10f85 11070 11073-11074 110c2
   111cf 11241 113bb-113c0 113ce 113d0 113d2 113e1-113e2 1193b-1193c 1193e 11943 11b60 11b62-11b64 11b66 11df0
   11f00-11f01 11f36-11f3a 11f40 11f42 11f5a 13440 13447-13455 1611e-16129 1612d-1612f 16d63 16d67-16d6a 16fe4
   1cf00-1cf2d 1cf30-1cf46 1d127-1d128 1d25b-1d25c 1e08f 1e2ae 1e4ec-1e4ef 1e5ee-1e5ef 1e6e3 1e6e6 1e6ee-1e6ef
   1e6f5
   e0000-e0fff`,
  `600-605 6dd 70f 8e2 1734 fff9-fffb 110bd 110cd 1171e 13430-13438 1f93b 1f946`,
  `2630-2637 268a-268f 2e3a-2e3b 2ffc-2fff 31bb-31bf 31e4-31e5 31ef 4dc0-4dff 16ff0-16ff6 187f8-187ff 18af3-18cda
   18cff-18d20 18d80-18df2 18e00-19191 191a0-191d2 1aff0-1aff3 1aff5-1affb 1affd-1affe 1b11f-1b128 1b132 1b155
   1b168 1d300-1d356 1d360-1d376 1f1ae 1f1e6-1f1ff 1f6d6-1f6d9 1f6dc-1f6df 1f6fb-1f6fc 1f7da 1f7f0 1f90c 1f972
   1f977-1f979 1f9a3-1f9a4 1f9ab-1f9ad 1f9cb-1f9cc 1fa74-1fa77 1fa7b-1fa7c 1fa83-1fa8f 1fa96-1fac6 1fac8
   1facc-1fadd 1fadf-1faeb 1faef-1fafa`,
];

function corrections(): Map<number, 0 | 1 | 2> {
  const widths = new Map<number, 0 | 1 | 2>();
  for (const width of [0, 1, 2] as const) {
    for (const range of CORRECTIONS[width]?.split(/\s+/) ?? []) {
      const [first = 0, last = first] = range.split("-").map((hex) => Number.parseInt(hex, 16));
      for (let code = first; code <= last; code++) widths.set(code, width);
    }
  }
  return widths;
}

export class MachineWidths implements ITerminalAddon {
  activate(terminal: Terminal): void {
    const widths = corrections();
    // The addon shows its provider only to what it takes for a terminal.
    const register = (provider: IUnicodeVersionProvider) => {
      const older = provider.wcwidth.bind(provider);
      provider.wcwidth = (code) => widths.get(code) ?? older(code);
      terminal.unicode.register(provider);
      terminal.unicode.activeVersion = provider.version;
    };
    new Unicode11Addon().activate({ unicode: { register } } as Terminal);
  }

  dispose(): void {}
}

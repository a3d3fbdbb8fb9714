/** How terminals look: the palettes, and the user's font size. */
import { computed } from "@preact/signals";
import type { ITerminalOptions, ITheme } from "@xterm/xterm";
import { stored } from "../../core/stored";
import { dark } from "../../core/theme";
import { touchScreen } from "../../core/viewport";

const SMALLEST_FONT_PX = 6;
const LARGEST_FONT_PX = 28;

export const fontSize = stored("terminal.font-size", touchScreen ? 13 : 14);
export const screenReader = stored("terminal.screen-reader", false);

export function setFontSize(pixels: number): void {
  fontSize.value = Math.min(LARGEST_FONT_PX, Math.max(SMALLEST_FONT_PX, Math.round(pixels)));
}

const DARK: ITheme = {
  background: "#151312",
  foreground: "#e9e3da",
  cursor: "#f5a45a",
  cursorAccent: "#151312",
  selectionBackground: "#f5a45a55",
  black: "#2c2825",
  red: "#f27d72",
  green: "#8fcf8a",
  yellow: "#e9c261",
  blue: "#7fb2f0",
  magenta: "#d49be6",
  cyan: "#6fcfc8",
  white: "#d6cfc5",
  brightBlack: "#8c837a",
  brightRed: "#ff9d93",
  brightGreen: "#abe3a5",
  brightYellow: "#f7d985",
  brightBlue: "#a3c9fa",
  brightMagenta: "#e6b9f5",
  brightCyan: "#97e5df",
  brightWhite: "#fffaf2",
};

const LIGHT: ITheme = {
  background: "#faf8f5",
  foreground: "#26221f",
  cursor: "#b2480c",
  cursorAccent: "#faf8f5",
  selectionBackground: "#e8802a55",
  black: "#26221f",
  red: "#b9261c",
  green: "#1a7340",
  yellow: "#835800",
  blue: "#1d5bb8",
  magenta: "#8b3aa8",
  cyan: "#0c6e75",
  white: "#d9d2c8",
  brightBlack: "#68615a",
  brightRed: "#cc3226",
  brightGreen: "#1d7d45",
  brightYellow: "#916200",
  brightBlue: "#2668cc",
  brightMagenta: "#9c43bd",
  brightCyan: "#0e7880",
  brightWhite: "#ffffff",
};

export const appearance = computed<ITerminalOptions>(() => ({
  theme: dark.value ? DARK : LIGHT,
  // Most programs choose their colours for a dark background.
  minimumContrastRatio: dark.value ? 1 : 4.5,
  fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
  fontSize: fontSize.value,
  screenReaderMode: screenReader.value,
}));

/** Light or dark: the system's choice unless the user made one. */
import { computed, effect, signal } from "@preact/signals";
import { stored } from "./stored";

export const themeChoice = stored<"system" | "light" | "dark">("theme", "system");

const preference = matchMedia("(prefers-color-scheme: dark)");
const systemDark = signal(preference.matches);
preference.addEventListener("change", () => {
  systemDark.value = preference.matches;
});

export const dark = computed(() => (themeChoice.value === "system" ? systemDark.value : themeChoice.value === "dark"));

export function followTheme(): void {
  effect(() => {
    document.documentElement.dataset.theme = dark.value ? "dark" : "light";
    const colour = getComputedStyle(document.documentElement).getPropertyValue("--bg");
    for (const tag of document.querySelectorAll("meta[name=theme-color]")) tag.setAttribute("content", colour);
  });
}

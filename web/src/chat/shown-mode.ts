/** The mode that this device last showed for each conversation. A message carries it, so it is never less careful. */
import type { Mode } from "../agent/conversations";
import { stored } from "../core/stored";

const KEPT = 100;

const shown = stored<[conversationId: string, mode: Mode][]>("chat.shown-modes", []);

export function shownMode(conversationId: string): Mode | undefined {
  return shown.value.find(([id]) => id === conversationId)?.[1];
}

export function noteShownMode(conversationId: string, mode: Mode): void {
  const others = shown.peek().filter(([id]) => id !== conversationId);
  shown.value = [...others.slice(1 - KEPT), [conversationId, mode]];
}

/** Finds text in a terminal and its history, newest first. */
import type { SearchAddon } from "@xterm/addon-search";
import { ChevronDown, ChevronUp, X } from "lucide";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { dark } from "../../core/theme";
import { IconButton, keepFocus, toastError, VERBATIM } from "../../ui";
import type { TerminalSession } from "../session";

function highlights() {
  const [match, active] = dark.peek() ? ["#4d3d14", "#9a4f12"] : ["#f7e3a3", "#f7b46e"];
  return {
    matchBackground: match,
    matchOverviewRuler: match,
    activeMatchBackground: active,
    activeMatchColorOverviewRuler: active,
  };
}

export function Search({ session }: { session: TerminalSession }) {
  const field = useRef<HTMLInputElement>(null);
  const [query, setQuery] = useState("");
  const [addon, setAddon] = useState<SearchAddon | null>(null);
  const [found, setFound] = useState({ resultIndex: -1, resultCount: 0 });
  const terminal = session.display.terminal.value;

  useLayoutEffect(() => field.current?.focus({ preventScroll: true }), []);
  useEffect(() => {
    const loading = import("@xterm/addon-search").then(({ SearchAddon }) => {
      const search = new SearchAddon();
      terminal.loadAddon(search);
      search.onDidChangeResults(setFound);
      setAddon(search);
      return search;
    });
    loading.catch(toastError);
    return () => {
      session.selection.clear();
      loading.then((search) => search.dispose(), console.warn);
    };
  }, [terminal, session]);

  const step = (way: "findPrevious" | "findNext") => {
    if (!addon?.[way](query, { decorations: highlights() })) return;
    const start = terminal.getSelectionPosition()?.start;
    if (start) session.stage.reveal({ col: start.x, line: start.y });
  };
  useEffect(() => step("findPrevious"), [query, addon]);

  const keyDown = ({ key, shiftKey }: KeyboardEvent) => {
    if (key === "Enter") step(shiftKey ? "findNext" : "findPrevious");
    if (key === "Escape") session.togglePanel("search");
  };
  const { resultIndex, resultCount } = found;
  const count = resultIndex >= 0 ? `${resultIndex + 1}/${resultCount}` : resultCount ? `${resultCount}+` : "None";
  return (
    <search class="term-panel">
      <IconButton icon={X} label="Close search" onMouseDown={keepFocus} onClick={() => session.togglePanel("search")} />
      <div class="term-query">
        <input
          ref={field}
          class="input"
          aria-label="Find in terminal"
          placeholder="Find"
          enterKeyHint="search"
          {...VERBATIM}
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
          onKeyDown={keyDown}
        />
        <output aria-label="Matches">{query && count}</output>
      </div>
      <IconButton icon={ChevronUp} label="Earlier match" onMouseDown={keepFocus} onClick={() => step("findPrevious")} />
      <IconButton icon={ChevronDown} label="Later match" onMouseDown={keepFocus} onClick={() => step("findNext")} />
    </search>
  );
}

/** The keys that a phone's keyboard lacks. None of them takes the focus, so the keyboard stays up. */
import { ArrowDown, ArrowLeft, ArrowRight, ArrowUp, ClipboardPaste, type IconNode, PencilLine, Plus } from "lucide";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Icon, keepFocus, toastError } from "../../ui";
import type { Chord } from "../input/keys";
import type { TerminalSession } from "../session";
import { SnippetsSheet, snippets } from "./snippets";

const REPEAT_AFTER_MS = 350;
const REPEAT_EVERY_MS = 50;
const SYMBOLS = [..."/-|~_*$&<>`'\"\\:;#!={}[]()"];
const ARROWS: [string, IconNode][] = [
  ["Left", ArrowLeft],
  ["Down", ArrowDown],
  ["Up", ArrowUp],
  ["Right", ArrowRight],
];
const PAGING = { Home: "home", End: "end", PageUp: "pgup", PageDown: "pgdn" };

interface KeyProps {
  label?: string;
  pressed?: boolean;
  kind?: "symbol" | "snippet";
  act(): void;
  children: ComponentChildren;
}

function Key({ label, pressed, kind, act, children }: KeyProps) {
  return (
    <button
      type="button"
      class={`key key-${kind ?? "named"}`}
      aria-label={label}
      aria-pressed={pressed}
      onMouseDown={keepFocus}
      onClick={act}
    >
      <span>{children}</span>
    </button>
  );
}

function RepeatingKey({ label, act, children }: KeyProps) {
  const timer = useRef(0);
  const stop = () => clearTimeout(timer.current);
  const fire = (nextInMs: number) => {
    stop();
    act();
    timer.current = setTimeout(() => fire(REPEAT_EVERY_MS), nextInMs);
  };
  useEffect(() => stop, []);
  return (
    <button
      type="button"
      class="key key-repeating"
      aria-label={label}
      onMouseDown={keepFocus}
      onContextMenu={keepFocus}
      onTouchStart={keepFocus}
      onPointerDown={() => fire(REPEAT_AFTER_MS)}
      onPointerUp={stop}
      onPointerCancel={stop}
      onPointerLeave={stop}
      // A screen reader or a keyboard clicks with no pointer.
      onClick={({ detail }) => detail === 0 && act()}
    >
      <span>{children}</span>
    </button>
  );
}

/** It is drawn before the session exists, so that the session measures the room that is really left. */
export function KeyBar({ session }: { session: TerminalSession | null }) {
  const [editing, setEditing] = useState(false);
  const keyboard = session?.keyboard;
  const press = (chord: Chord) => () => session?.press(chord);
  const composing = session?.panel.value === "composer";
  const modifier = (name: "ctrl" | "alt", label: string) => (
    <Key label={label} pressed={keyboard?.armed.value[name] ?? false} act={() => session?.arm(name)}>
      {name}
    </Key>
  );
  return (
    <div class="key-bar" role="toolbar" aria-label="Terminal keys">
      <div class="key-row key-row-more">
        <Key label="Composer" pressed={composing} act={() => session?.togglePanel("composer")}>
          <Icon of={PencilLine} size={18} />
        </Key>
        <Key label="Paste clipboard" act={() => session?.pasteClipboard().catch(toastError)}>
          <Icon of={ClipboardPaste} size={18} />
        </Key>
        {modifier("alt", "Alt")}
        <Key label="Shift-Tab" act={press({ key: "Tab", shift: true })}>
          ⇧tab
        </Key>
        {snippets.value.map(({ name, text, run }) => (
          <Key key={name} kind="snippet" act={() => session?.paste(text, run)}>
            {name}
          </Key>
        ))}
        {SYMBOLS.map((key) => (
          <Key key={key} kind="symbol" act={press({ key })}>
            {key}
          </Key>
        ))}
        {Object.entries(PAGING).map(([key, text]) => (
          <Key key={key} act={press({ key })}>
            {text}
          </Key>
        ))}
        <Key label="Snippets" act={() => setEditing(true)}>
          <Icon of={Plus} size={18} />
        </Key>
      </div>
      <div class="key-row key-row-main">
        <Key label="Esc" act={press({ key: "Escape" })}>
          esc
        </Key>
        <Key label="Tab" act={press({ key: "Tab" })}>
          tab
        </Key>
        {modifier("ctrl", "Ctrl")}
        <Key label="Ctrl-C" act={press({ key: "c", ctrl: true })}>
          ^C
        </Key>
        {ARROWS.map(([name, icon]) => (
          <RepeatingKey key={name} label={name} act={press({ key: `Arrow${name}` })}>
            <Icon of={icon} size={18} />
          </RepeatingKey>
        ))}
      </div>
      {editing && <SnippetsSheet onClose={() => setEditing(false)} />}
    </div>
  );
}

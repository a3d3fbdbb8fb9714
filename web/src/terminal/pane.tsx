/** A terminal and everything around it: notices, the selection menu, panels and the key bar. */
import "./terminal.css";
import "./panels/panels.css";
import { ArrowDownToLine } from "lucide";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { touchScreen } from "../core/viewport";
import { IconButton, keepFocus, VERBATIM } from "../ui";
import { attach } from "./panels/attach";
import { Composer } from "./panels/composer";
import { KeyBar } from "./panels/key-bar";
import { LinkSheet } from "./panels/link-sheet";
import { Search } from "./panels/search";
import { SelectionMenu } from "./panels/selection-menu";
import { type SessionOptions, TerminalSession } from "./session";

interface PaneProps {
  /** Read once: give the pane a new `key` to show another terminal. */
  options: SessionOptions;
  /** The pane makes the session and hands it up, for the header to use too. */
  session: TerminalSession | null;
  onSession(session: TerminalSession | null): void;
  /** Shown over the terminal. */
  children: ComponentChildren;
}

export function Pane({ options, session, onSession, children }: PaneProps) {
  const root = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const part = <T extends HTMLElement>(name: string) => root.current?.querySelector(`.term-${name}`) as T;
    const field = part<HTMLTextAreaElement>("field");
    const elements = {
      frame: part("frame"),
      content: part("content"),
      emulators: part("emulators"),
      echo: part("echo"),
      field,
    };
    const opened = new TerminalSession(elements, options);
    onSession(opened);
    return () => {
      opened.close();
      onSession(null);
    };
  }, []);
  const writable = !session?.viewer.readOnly.value;
  const takeFiles = (event: Event, given: DataTransfer | null) => {
    if (!session || !given?.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    attach(session, [...given.files]);
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the menu uploads files too
    <div
      class="term"
      ref={root}
      data-state={session?.viewer.state.value.is}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => takeFiles(event, event.dataTransfer)}
      onPasteCapture={(event) => takeFiles(event, event.clipboardData)}
    >
      <div class={session?.cursorLow.value ? "term-stage term-cursor-low" : "term-stage"}>
        <div class="term-frame">
          <div class="term-content">
            <div class="term-emulators" />
            <div class="term-echo" aria-hidden="true" />
          </div>
        </div>
        <textarea class="term-field" aria-label="Terminal input" readOnly={!writable} {...VERBATIM} />
        {session && <SelectionMenu session={session} />}
        {session && <Latest session={session} />}
        {children}
      </div>
      {session?.panel.value === "search" && <Search session={session} />}
      {session?.panel.value === "composer" && writable && <Composer session={session} draft={options.draft} />}
      {touchScreen && writable && <KeyBar session={session} />}
      {session?.link.value && (
        <LinkSheet url={session.link.value} target={options.target} onClose={() => (session.link.value = null)} />
      )}
    </div>
  );
}

function Latest({ session }: { session: TerminalSession }) {
  if (!session.scrolledUp.value) return null;
  return (
    <IconButton
      class="term-latest"
      kind="secondary"
      icon={ArrowDownToLine}
      label="Latest output"
      onMouseDown={keepFocus}
      onClick={() => session.showLatest()}
    />
  );
}

/** One open terminal in the page: builds its connection, screen, keyboard and touch layer, and joins them. */
import { effect, type Signal, signal, untracked } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import { copyText } from "../core/clipboard";
import { session as login } from "../core/session";
import { settle } from "../core/startup";
import { keyboardUp, touchScreen } from "../core/viewport";
import { toast, toastError } from "../ui";
import { insertInto, pressIn, type TextField } from "./input/editing";
import { Keyboard } from "./input/keyboard";
import type { Chord } from "./input/keys";
import { appearance, fontSize, setFontSize } from "./screen/appearance";
import { Display } from "./screen/display";
import { LocalEcho } from "./screen/echo";
import { showFocus } from "./screen/emulator";
import { linkAt } from "./screen/links";
import { type Point, Stage } from "./screen/stage";
import { Recogniser } from "./touch/gestures";
import { Scroller } from "./touch/scrolling";
import { Selection } from "./touch/selection";
import { inquire, keep, lastKept, report } from "./unsent";
import { type Target, Viewer } from "./wire/viewer";

/** A rotation or a pinch passes through many sizes; the program should hear only of the last. */
const RESIZE_AFTER_MS = 200;
const COPY_PREVIEW_CHARS = 60;

interface Elements {
  /** The window onto the terminal, which takes touches. */
  frame: HTMLElement;
  /** What moves within the window: the emulators and the echo layer. */
  content: HTMLElement;
  emulators: HTMLElement;
  echo: HTMLElement;
  field: HTMLTextAreaElement;
}

export interface SessionOptions {
  target: Target;
  /** The composer's text, which withheld input is added to. */
  draft: Signal<string>;
  renamed?(name: string): void;
}

export class TerminalSession {
  readonly display: Display;
  readonly stage: Stage;
  readonly viewer: Viewer;
  readonly keyboard: Keyboard;
  readonly selection: Selection;
  /** The panel above the key bar. */
  readonly panel = signal<"composer" | "search" | null>(null);
  /** The address that was tapped, until the user decides what to do with it. */
  readonly link = signal<string | null>(null);
  readonly focused = signal(false);
  readonly scrolledUp = signal(false);
  /** Whether the cursor is in the lower half of the window, where a notice would hide it. */
  readonly cursorLow = signal(false);
  private readonly echo: LocalEcho;
  private readonly touch: Recogniser;
  private readonly ended = new AbortController();
  /** Later than `ended`, if input was still on its way. */
  private readonly closed = new AbortController();
  private resizeTimer = 0;
  private fullScreen = false;

  constructor(
    private readonly elements: Elements,
    readonly options: SessionOptions,
  ) {
    this.display = new Display(elements.emulators, {
      report: (from, data) => from === this.display.current && this.viewer.live && this.viewer.send(data),
      offerCopy,
      openLink: (url) => (this.link.value = url),
      wantFocus: () => this.focus(),
    });
    this.stage = new Stage(elements.frame, elements.content, this.display);
    this.stage.measure(keyboardUp.peek());
    this.echo = new LocalEcho(elements.echo, this.display, this.stage);
    this.selection = new Selection(this.display);
    this.viewer = this.connect();
    this.keyboard = this.takeKeys();
    this.touch = this.takeTouches();
    this.followLayout();
    this.whileOpen(effect(() => this.listenTo(this.display.terminal.value)));
    this.whileOpen(effect(() => showFocus(this.display.terminal.value, this.focused.value)));
    this.whileOpen(this.panel.subscribe(() => this.selection.clear()));
    const showDraft = () => {
      if (options.draft.peek()) this.panel.value = "composer";
    };
    this.whileOpen(lastKept.subscribe((kept) => kept?.draft === options.draft && showDraft()));
    showDraft();
    if (!touchScreen) this.focus();
  }

  focus(): void {
    if (!this.viewer.readOnly.peek() || !touchScreen) this.elements.field.focus({ preventScroll: true });
  }

  blur(): void {
    this.elements.field.blur();
  }

  /** Arms or disarms a modifier. The key that it waits for must come to the terminal, not to a panel. */
  arm(modifier: "ctrl" | "alt"): void {
    this.keyboard.toggle(modifier);
    this.focus();
  }

  /** A key of the bar. One that means nothing in a text field, such as Ctrl-C, always goes to the terminal. */
  press(chord: Chord): void {
    const field = this.panelField;
    if (!field || chord.ctrl || chord.shift || !pressIn(field, chord.key)) this.keyboard.press(chord);
  }

  /** Puts text where the focus is. `run` adds Enter, in the terminal alone. */
  paste(text: string, run = false): void {
    const field = this.panelField;
    if (field) insertInto(field, text);
    else if (run) this.keyboard.submit(text);
    else this.keyboard.paste(text);
  }

  togglePanel(panel: "composer" | "search"): void {
    const closing = this.panel.value === panel;
    // Taking the focus before the panel's field goes keeps the keyboard up.
    if (closing && (keyboardUp.value || !touchScreen)) this.focus();
    this.panel.value = closing ? null : panel;
  }

  showLatest(): void {
    this.touch.stop();
    this.stage.follow();
  }

  async copySelection(): Promise<void> {
    await copyText(this.selection.text);
    this.selection.clear();
    toast("Copied");
  }

  async pasteClipboard(): Promise<void> {
    const field = this.panelField; // The browser may ask first, and the panel may close meanwhile.
    const text = await navigator.clipboard?.readText().catch(() => undefined);
    if (text !== undefined) return field ? insertInto(field, text) : this.keyboard.paste(text);
    if (!field) this.panel.value = "composer";
    toast("The browser keeps the clipboard to itself. Paste into this field instead.");
  }

  /** Switching tabs must not cut a long paste short, so the connection outlives the screen until that is through. */
  async close(): Promise<void> {
    this.ended.abort();
    clearTimeout(this.resizeTimer);
    this.viewer.leave();
    await this.keyboard.submissions;
    await this.viewer.delivered();
    this.viewer.close();
    this.closed.abort();
    this.display.dispose();
  }

  /** The open panel's field, unless the terminal has the focus. A keyboard that was put away leaves it with neither. */
  private get panelField(): TextField | null {
    const { field } = this.elements;
    if (document.activeElement === field) return null;
    return field.closest(".term")?.querySelector<TextField>(".term-panel :is(input, textarea)") ?? null;
  }

  private whileOpen(stop: () => void): void {
    this.ended.signal.addEventListener("abort", stop);
  }

  private connect(): Viewer {
    const { target, draft, renamed } = this.options;
    // What one user typed must not be stored for the next.
    const stillSignedIn = () => target.shared || target.token === login.peek()?.token;
    const viewer = new Viewer(target, this.stage.wanted, this.display, {
      withheld: (input, arrived) => stillSignedIn() && report(draft, input, arrived),
      unanswered: (inquiry) => stillSignedIn() && inquire(inquiry),
      echoed: (mode, seq) => this.echo.hinted(mode, seq),
      restarted: () => this.echo.forget(),
      renamed: (name) => this.ended.signal.aborted || renamed?.(name),
      rang: () => this.elements.frame.animate({ opacity: [0.6, 1] }, 200),
    });
    addEventListener("pagehide", ({ persisted }) => persisted || viewer.close(), { signal: this.closed.signal });
    return viewer;
  }

  private takeKeys(): Keyboard {
    const { field } = this.elements;
    const { signal } = this.ended;
    field.addEventListener("focus", () => (this.focused.value = true), { signal });
    field.addEventListener("blur", () => (this.focused.value = false), { signal });
    const line = {
      send: (text: string) => this.send(text),
      delivered: (following: string) => this.viewer.delivered(following),
      keep: (text: string) => text && keep(this.options.draft, text),
      compose: (text: string) => this.echo.compose(text),
      shortcut: (event: KeyboardEvent) => this.shortcut(event),
    };
    return new Keyboard(field, this.display, line, signal);
  }

  private send(text: string): void {
    const seq = this.viewer.send(new TextEncoder().encode(text));
    if (seq === null) return;
    this.selection.clear();
    this.showLatest();
    this.echo.typed(text, seq);
  }

  private shortcut({ key, metaKey, ctrlKey, shiftKey }: KeyboardEvent): boolean {
    const command = metaKey || (ctrlKey && shiftKey) ? key.toLowerCase() : "";
    if (command === "c" && this.selection.text) this.copySelection().catch(toastError);
    else if (command === "f") this.panel.value = "search";
    else if (shiftKey && key === "PageUp") this.display.current.scrollPages(-1);
    else if (shiftKey && key === "PageDown") this.display.current.scrollPages(1);
    // Tab belongs to the program, so a keyboard needs another way out.
    else if (shiftKey && key === "Escape") document.querySelector<HTMLElement>(".screen-head button")?.focus();
    else return false;
    return true;
  }

  private takeTouches(): Recogniser {
    const { frame } = this.elements;
    const { signal } = this.ended;
    const scroller = new Scroller(this.display, this.stage);
    const showMenu = (event: MouseEvent) => {
      event.preventDefault();
      if (this.display.current.modes.mouseTrackingMode !== "none" || this.selection.range.value) return;
      this.selection.showMenuAt(this.stage.cellAt({ x: event.clientX, y: event.clientY }));
    };
    frame.addEventListener("contextmenu", showMenu, { signal });
    frame.addEventListener("mousedown", (event) => this.clicked(event), { signal });
    frame.addEventListener("wheel", (event) => scroller.wheel(event), { signal, capture: true, passive: false });
    const gestures = {
      tap: (at: Point) => this.tapped(at),
      beginDrag: () => scroller.begin(),
      drag: (by: Point, at: Point) => scroller.drag(by, at),
      hold: (at: Point) => this.selection.selectWord(this.stage.cellAt(at)),
      dragHeld: (at: Point) => this.selection.extendTo(this.stage.cellAt(at)),
      beginPinch: () => {
        const before = fontSize.value;
        return (ratio: number) => setFontSize(before * ratio);
      },
    };
    return new Recogniser(frame, gestures, signal);
  }

  private clicked(event: MouseEvent): void {
    event.preventDefault();
    this.selection.range.value = null;
    this.focus();
  }

  private tapped(at: Point): void {
    const terminal = this.display.current;
    const url = linkAt(terminal, this.stage.cellAt(at));
    if (this.selection.range.value) {
      this.selection.clear();
    } else if (url) {
      this.link.value = url;
    } else if (terminal.modes.mouseTrackingMode === "none") {
      // A field that kept the focus when the keyboard was dismissed raises it only on getting the focus again.
      if (!keyboardUp.value) this.blur();
      this.focus();
    } else {
      const click = { clientX: at.x, clientY: at.y, bubbles: true };
      terminal.element?.dispatchEvent(new MouseEvent("mousedown", { ...click, buttons: 1 }));
      terminal.element?.dispatchEvent(new MouseEvent("mouseup", click));
    }
  }

  private followLayout(): void {
    const observer = new ResizeObserver(() => this.layOut());
    observer.observe(this.elements.frame);
    this.whileOpen(() => observer.disconnect());
    this.whileOpen(appearance.subscribe(() => requestAnimationFrame(() => this.layOut())));
  }

  private layOut(): void {
    if (this.ended.signal.aborted) return;
    this.stage.measure(keyboardUp.peek() || this.panel.peek() !== null);
    this.cursorLow.value = this.stage.cursorLow;
    clearTimeout(this.resizeTimer);
    const resize = () =>
      this.viewer.resize(this.fullScreen && keyboardUp.peek() ? this.stage.visible : this.stage.wanted);
    this.resizeTimer = setTimeout(resize, RESIZE_AFTER_MS);
  }

  private listenTo(terminal: Terminal): () => void {
    const rendered = () => {
      if (this.fullScreen !== (terminal.buffer.active.type === "alternate")) {
        this.fullScreen = !this.fullScreen;
        this.layOut();
      }
      this.stage.place();
      this.echo.rendered();
      if (terminal.buffer.active.cursorX > 0) settle();
      this.cursorLow.value = this.stage.cursorLow;
      this.scrolledUp.value = terminal.buffer.active.viewportY < terminal.buffer.active.baseY;
      if (this.selection.range.peek()) this.stage.moved.value++;
    };
    const renumbered = () => {
      this.selection.clear();
      this.echo.forget();
    };
    untracked(renumbered);
    const listeners = [terminal.onRender(rendered), terminal.onResize(renumbered)];
    return () => {
      for (const listener of listeners) listener.dispose();
    };
  }
}

function offerCopy(text: string): void {
  const preview = text.length > COPY_PREVIEW_CHARS ? `${text.slice(0, COPY_PREVIEW_CHARS)}…` : text;
  const run = () => copyText(text).then(() => toast("Copied"));
  toast(`A program offers to copy “${preview}”`, { key: "terminal-copy", action: { label: "Copy", run } });
}

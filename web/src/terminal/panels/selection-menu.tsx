/** The handles and the menu of a selection. */
import { keepFocus, toastError } from "../../ui";
import type { TerminalSession } from "../session";

const MENU_HEIGHT_PX = 44;
const MENU_GAP_PX = 12;
/** A handle hangs below its line by about this much, so that the finger does not hide the text. */
const HANDLE_DROP_PX = 24;

function Handle({ session, side }: { session: TerminalSession; side: "start" | "end" }) {
  const { stage, selection } = session;
  const cell = selection.range.value?.[side];
  if (!cell) return null;
  const { x, y } = stage.framePointOf({ col: cell.col + (side === "end" ? 1 : 0), line: cell.line + 1 });
  return (
    <div
      class={`term-handle term-handle-${side}`}
      style={{ left: `${x}px`, top: `${y}px` }}
      onTouchStart={keepFocus}
      onPointerDown={() => selection.grab(side)}
      onPointerMove={({ buttons, clientX, clientY }) =>
        buttons && selection.extendTo(stage.cellAt({ x: clientX, y: clientY - HANDLE_DROP_PX }))
      }
    />
  );
}

export function SelectionMenu({ session }: { session: TerminalSession }) {
  const { stage, selection } = session;
  const range = selection.range.value;
  if (!range) return null;
  stage.moved.value; // Reading it draws the menu again when the cells move.
  const start = stage.framePointOf(range.start);
  const above = start.y - MENU_HEIGHT_PX - MENU_GAP_PX;
  const below = stage.framePointOf(range.end).y + stage.cell.height + HANDLE_DROP_PX + MENU_GAP_PX;
  const selected = session.display.current.hasSelection();
  const action = (label: string, run: () => unknown) => (
    <button type="button" onMouseDown={keepFocus} onClick={() => Promise.resolve(run()).catch(toastError)}>
      {label}
    </button>
  );
  return (
    <>
      {selected && range.start !== range.end && (
        <>
          <Handle session={session} side="start" />
          <Handle session={session} side="end" />
        </>
      )}
      <div
        class="term-selection-menu"
        role="toolbar"
        aria-label="Selection"
        style={{ "--x": `${start.x}px`, "--y": `${above >= 0 ? above : below}px` }}
      >
        {selected && action("Copy", () => session.copySelection())}
        {!session.viewer.readOnly.value && action("Paste", () => session.pasteClipboard())}
        {action("Select all", () => selection.selectAll())}
      </div>
    </>
  );
}

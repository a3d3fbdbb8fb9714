/** The memory screens: folders, a note, its editor, and history. */
import type { ScreenProps } from "../core/router";
import { EditScreen } from "./edit";
import { FolderScreen } from "./folder";
import { HistoryScreen } from "./history";
import { NoteScreen } from "./note";

export default function MemoryScreen({ path: [view, ...segments] }: ScreenProps) {
  const path = segments.join("/");
  const Shown =
    view === "note" ? NoteScreen : view === "edit" ? EditScreen : view === "history" ? HistoryScreen : FolderScreen;
  return <Shown key={path} path={path} />;
}

/** Uploads files to the machine and puts their paths in the composer, for a command or an agent to use. */
import { upload, withQuery } from "../../core/api";
import type { Written } from "../../core/shapes.generated";
import { toast, toastError } from "../../ui";
import type { TerminalSession } from "../session";

function quoted(path: string): string {
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

/** Nothing is typed into the terminal: the user finishes the line and sends it. */
export async function attach(session: TerminalSession, files: File[]): Promise<void> {
  const { target, draft } = session.options;
  if (target.shared) return;
  for (const file of files) {
    const say = (text: string) => toast(text, { key: "terminal-upload" });
    const onProgress = (fraction: number) => say(`Uploading ${file.name}: ${Math.round(fraction * 100)}%`);
    const query = { path: `uploads/${file.name}`, existing: "rename", machine: target.machine };
    try {
      const { path } = await upload<Written>(withQuery("/api/v1/files/content", query), file, { onProgress });
      draft.value += `${/\S$/.test(draft.value) ? " " : ""}${quoted(path)} `;
      session.panel.value = "composer";
      say(`Uploaded ${path.split("/").pop()}`);
    } catch (error) {
      toastError(error);
    }
  }
}

/** Opens the system's picker. Call it from a tap. */
export function chooseAndAttach(session: TerminalSession): void {
  const picker = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  picker.onchange = () => attach(session, [...(picker.files ?? [])]);
  picker.click();
}

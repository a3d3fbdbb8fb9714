/** What can be done to one file or folder. */
import { Copy, Download, Ellipsis, Pencil, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { copyText } from "../core/clipboard";
import type { Found } from "../core/shapes.generated";
import { askText, confirm, IconButton, List, Row, Sheet, toast, toastError } from "../ui";
import { inside, parentOf } from "./paths";
import { download, move, remove } from "./service";

/** `onChanged` runs once it has been deleted, or with the name that it was given. */
export function Menu({ found: { path, entry }, onChanged }: { found: Found; onChanged(name?: string): unknown }) {
  const [open, setOpen] = useState(false);
  const whole = entry.kind === "folder" && entry.link === null;

  const rename = async () => {
    const apply = (name: string) => name === entry.name || move(path, inside(parentOf(path) ?? "/", name));
    const question = { title: "Rename", label: "Name", action: "Rename", initial: entry.name, verbatim: true };
    const name = await askText({ ...question, apply });
    if (name) await onChanged(name);
  };
  const erase = async () => {
    const body = `${whole ? "Everything in it is deleted too. " : ""}This cannot be undone.`;
    if (!(await confirm({ title: `Delete ${entry.name}?`, body, action: "Delete", danger: true }))) return;
    await remove(path);
    await onChanged();
  };
  const chosen = (action: () => Promise<unknown>) => () => {
    setOpen(false);
    action().catch(toastError);
  };

  return (
    <>
      <IconButton icon={Ellipsis} label={`Actions for ${entry.name}`} onClick={() => setOpen(true)} />
      {open && (
        <Sheet title={entry.name} onClose={() => setOpen(false)}>
          <List>
            {entry.kind !== "other" && (
              <Row
                icon={Download}
                title={entry.kind === "folder" ? "Download as .tar.gz" : "Download"}
                onClick={chosen(() => download(path))}
              />
            )}
            <Row icon={Copy} title="Copy path" onClick={chosen(() => copyText(path).then(() => toast("Copied")))} />
            <Row icon={Pencil} title="Rename" onClick={chosen(rename)} />
            <Row icon={Trash2} title="Delete" danger onClick={chosen(erase)} />
          </List>
        </Sheet>
      )}
    </>
  );
}

/** One note, with its links working and the notes that link to it. */
import { History, Pencil, Trash2 } from "lucide";
import { useResource } from "../core/resource";
import { navigate } from "../core/router";
import type { NoteView } from "../core/shapes.generated";
import { confirm, IconButton, List, Loaded, Row, Screen, Section } from "../ui";
import { InnerLinks, Markdown } from "../ui/markdown";
import { setDraft } from "./edit";
import { NoteRows } from "./folder";
import { folderOf, nameOf, placeFor, readNote, saveNote } from "./service";

const CODE_MARK_OR_LINK = /^ *(```|~~~)[\s\S]*?^ *\1|`[^`\n]+`|^<!-- [\w .]+ -->$|\[\[([^[\]\n]+)\]\]/gm;

/** Turns each `[[id|label]]` that leads somewhere into a Markdown link to `note:N`, the Nth of `places`. */
function withLinks({ body, links }: NoteView): { text: string; places: string[] } {
  const places: string[] = [];
  const text = body.replace(CODE_MARK_OR_LINK, (whole, _fence, inside?: string) => {
    if (!inside) return whole.startsWith("<!--") ? "" : whole;
    const [target = "", label = target] = inside.split(/\\?\|/);
    const path = links[target.replace(/#.*/, "").trim()];
    return typeof path === "string" ? `[${label}](note:${places.push(placeFor("note", path)) - 1})` : whole;
  });
  return { text, places };
}

async function remove(note: NoteView): Promise<void> {
  const question = { title: `Delete ${note.title}?`, body: "You can bring it back from the history." };
  if (!(await confirm({ ...question, action: "Delete", danger: true }))) return;
  await saveNote(note.path, null, note.version);
  setDraft(note.path);
  navigate(placeFor("folder", folderOf(note.path)), { replace: true });
}

function Shown({ note }: { note: NoteView }) {
  const { text, places } = withLinks(note);
  return (
    <>
      <InnerLinks.Provider value={(href) => (href.startsWith("note:") ? places[Number(href.slice(5))] : undefined)}>
        <Markdown text={text} />
      </InnerLinks.Provider>
      {note.backlinks.length > 0 && (
        <Section title="Linked from">
          <List>
            <NoteRows notes={note.backlinks} />
          </List>
        </Section>
      )}
      <Section note={note.path}>
        <List>
          <Row icon={History} title="History" to={placeFor("history", note.path)} />
          <Row icon={Trash2} title="Delete" danger onClick={() => remove(note)} />
        </List>
      </Section>
    </>
  );
}

export function NoteScreen({ path }: { path: string }) {
  const note = useResource(() => readNote(path), [path]);
  const found = note.data?.path;
  const edit = found && <IconButton icon={Pencil} label="Edit" onClick={() => navigate(placeFor("edit", found))} />;
  return (
    <Screen
      title={nameOf(path).replace(/\.md$/i, "")}
      back={placeFor("folder", folderOf(found ?? path))}
      actions={edit}
    >
      <Loaded resource={note}>{(data) => <Shown note={data} />}</Loaded>
    </Screen>
  );
}

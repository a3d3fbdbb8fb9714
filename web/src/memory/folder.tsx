/** A folder of memory. The top one also has search, the saving state and downloads. */
import { Download, FileText, Folder, History, Plus } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { api } from "../core/api";
import { formatBytes, formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { navigate } from "../core/router";
import type { Hit, MemoryStatus, NoteEntry, NoteListing } from "../core/shapes.generated";
import { askText, Banner, Field, IconButton, List, Loaded, Row, Screen, Section } from "../ui";
import { download, folderOf, MEMORY, nameOf, placeFor } from "./service";

const TYPING_PAUSE_MS = 300;
const MAX_ID_BYTES = 200;

export function NoteRows({ notes }: { notes: (NoteEntry | Hit)[] }) {
  return (
    <>
      {notes.map((note) => (
        <Row
          key={note.path}
          icon={FileText}
          title={note.title}
          detail={"excerpt" in note ? note.excerpt : nameOf(note.path)}
          to={placeFor("note", note.path)}
        />
      ))}
    </>
  );
}

function Contents({ path }: { path: string }) {
  const listing = useResource(() => api.get<NoteListing>(`${MEMORY}/folder`, { path }), [path]);
  return (
    <Loaded resource={listing}>
      {({ folders, notes }) => (
        <List>
          {Object.entries(folders).map(([name, count]) => (
            <Row key={name} icon={Folder} title={name} value={count} to={placeFor("folder", `${path}/${name}`)} />
          ))}
          <NoteRows notes={notes} />
          {!notes.length && !Object.keys(folders).length && <Row title="No notes here" detail="Add one with +." />}
        </List>
      )}
    </Loaded>
  );
}

function Hits({ words }: { words: string }) {
  const hits = useResource(() => api.get<Hit[]>(`${MEMORY}/search`, { q: words }), [words]);
  return (
    <Loaded resource={hits}>
      {(found) => (
        <List>
          {found.length ? <NoteRows notes={found} /> : <Row title="No note has all these words" detail="Try fewer." />}
        </List>
      )}
    </Loaded>
  );
}

function Top() {
  const status = useResource(() => api.get<MemoryStatus>(MEMORY)).data;
  const [typed, setTyped] = useState("");
  const [words, setWords] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setWords(typed.trim()), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const saved = status?.saved_at && `Saved ${formatRelative(status.saved_at)} · ${formatBytes(status.size_bytes)}`;
  return (
    <>
      {status?.error && <Banner tone="danger">{`Some changes are only in the machine. ${status.error}`}</Banner>}
      <Field label="Search" type="search" placeholder="Words in any note" value={typed} onValue={setTyped} />
      {words ? <Hits words={words} /> : <Contents path="" />}
      <Section title="All notes" note={saved || undefined}>
        <List>
          <Row icon={History} title="History" to={placeFor("history", "")} />
          <Row icon={Download} title="Download the notes" detail="A zip file" onClick={() => download("zip")} />
          <Row icon={Download} title="Download with history" detail="A git bundle" onClick={() => download("bundle")} />
        </List>
      </Section>
    </>
  );
}

function idFor(name: string): string {
  const words = name.toLowerCase().replace(/\.md$/, "");
  const id = words.match(/[\p{L}\p{M}\p{N}\p{So}\p{Emoji_Modifier}]+/gu)?.join("-");
  if (!id) throw new Error("A note’s name needs a letter, a digit or an emoji.");
  if (new Blob([id]).size > MAX_ID_BYTES) throw new Error("That name is too long for a file. Shorten it.");
  return id;
}

async function addNote(folder: string): Promise<void> {
  const question = { title: "New note", label: "Name", action: "Write", hint: `It goes in ${folder}.` };
  const name = await askText({ ...question, apply: idFor });
  if (name) navigate(placeFor("edit", `${folder}/${idFor(name)}.md`));
}

export function FolderScreen({ path }: { path: string }) {
  const add = <IconButton icon={Plus} label="New note" onClick={() => addNote(path || "knowledge/facts")} />;
  return (
    <Screen title={nameOf(path) || "Memory"} back={path ? placeFor("folder", folderOf(path)) : undefined} actions={add}>
      {path ? <Contents path={path} /> : <Top />}
    </Screen>
  );
}

/** Editing a note, or writing a new one. Unsaved text is a draft, which survives leaving and reloading. */
import { ApiError } from "../core/api";
import { useResource } from "../core/resource";
import { navigate } from "../core/router";
import { stored } from "../core/stored";
import { Button, Form, Loaded, Screen, TextArea } from "../ui";
import { folderOf, nameOf, placeFor, readNote, saveNote } from "./service";

/** `version` is that of the note when the editing began, or null for a new one. */
interface Draft {
  text: string;
  version: string | null;
}

const drafts = stored<Record<string, Draft | undefined>>("memory.drafts", {});

function setDraft(path: string, draft?: Draft): void {
  drafts.value = { ...drafts.value, [path]: draft };
}

function template(path: string): Draft {
  const [area, folder = "fact"] = folderOf(path).split("/");
  const type = folder === "people" ? "person" : folder.replace(/s$/, "");
  const kind = area === "workstreams" ? `type: workstream\nstatus: ${folder}` : `type: ${type}`;
  return { text: `---\nid: ${nameOf(path).replace(/\.md$/, "")}\n${kind}\naliases: []\n---\n`, version: null };
}

async function load(path: string): Promise<Draft> {
  try {
    const note = await readNote(path);
    return note.path === path ? { text: note.text, version: note.version } : template(path);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return template(path);
    throw error;
  }
}

function Editor({ path, saved }: { path: string; saved: Draft }) {
  const draft = drafts.value[path] ?? saved;
  const save = async () => {
    await saveNote(path, draft.text, draft.version);
    setDraft(path);
    navigate(placeFor("note", path), { replace: true });
  };
  return (
    <>
      <Form submit="Save" onSubmit={save}>
        <TextArea label={path} rows={12} value={draft.text} onValue={(text) => setDraft(path, { ...draft, text })} />
      </Form>
      {draft !== saved && (
        <Button kind="quiet" wide onClick={() => setDraft(path)}>
          Discard changes
        </Button>
      )}
    </>
  );
}

export function EditScreen({ path }: { path: string }) {
  const saved = useResource(() => load(path), [path]);
  const back = saved.data?.version ? placeFor("note", path) : placeFor("folder", folderOf(path));
  return (
    <Screen title="Edit note" back={back}>
      <Loaded resource={saved}>{(data) => <Editor path={path} saved={data} />}</Loaded>
    </Screen>
  );
}

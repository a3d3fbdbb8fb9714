/** Editing a note, or writing a new one. Unsaved text is a draft, which survives leaving and reloading. */
import { ApiError } from "../core/api";
import { useResource } from "../core/resource";
import { navigate } from "../core/router";
import { stored } from "../core/stored";
import { Banner, Button, Form, Loaded, Screen, TextArea } from "../ui";
import { folderOf, nameOf, placeFor, readNote, saveNote } from "./service";

/** `version` is that of the note when the editing began, or null for a new one. */
interface Draft {
  text: string;
  version: string | null;
  /** The text of the last save, which may have been written though no answer came. */
  sent?: string;
}

const drafts = stored<Record<string, Draft | undefined>>("memory.drafts", {});

export function setDraft(path: string, draft?: Draft): void {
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

function Editor({ path, saved, reload }: { path: string; saved: Draft; reload(): Promise<void> }) {
  const draft = drafts.value[path] ?? saved;
  const base = saved.version && draft.sent === saved.text ? saved.version : draft.version;
  const save = async (version: string | null) => {
    setDraft(path, { text: draft.text, version, sent: draft.text });
    try {
      await saveNote(path, draft.text, version);
    } catch (error) {
      reload();
      throw error;
    }
    setDraft(path);
    navigate(placeFor("note", path), { replace: true });
  };
  return (
    <>
      <Form submit="Save" onSubmit={() => save(base)}>
        <TextArea label={path} rows={12} value={draft.text} onValue={(text) => setDraft(path, { ...draft, text })} />
      </Form>
      {base !== saved.version && (
        <>
          <Banner tone="warn">
            {saved.version
              ? "This note was changed while you were editing. Copy what you want to keep into your text, then replace it."
              : "This note was deleted while you were editing."}
          </Banner>
          {saved.version && (
            <TextArea label="The note as it is now" rows={8} value={saved.text} onValue={() => {}} readOnly />
          )}
          <Button key={saved.version} kind="danger" wide onClick={() => save(saved.version)}>
            {saved.version ? "Replace it with my text" : "Save it again"}
          </Button>
        </>
      )}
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
      <Loaded resource={saved}>{(data) => <Editor path={path} saved={data} reload={saved.reload} />}</Loaded>
    </Screen>
  );
}

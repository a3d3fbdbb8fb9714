/** Shows and edits a small text file. Unsaved text is a draft, which survives leaving and reloading. */
import { useLayoutEffect, useState } from "preact/hooks";
import { ApiError, messageOf } from "../core/api";
import { machineParam } from "../core/machines";
import { stored } from "../core/stored";
import { Banner, Button, confirm, toast, useAction, VERBATIM } from "../ui";
import { readText, saveText, type TextFile } from "./service";

/** `version` is that of the file when the editing began. */
const drafts = stored<Record<string, { text: string; version: string } | undefined>>("files.drafts", {});
const NEWLINES = { lf: "LF", crlf: "CRLF", cr: "CR", mixed: "mixed line endings" };

/** `path` is absolute. */
export function Editor({ path, file: loaded, reload }: { path: string; file: TextFile; reload(): Promise<void> }) {
  const [file, setFile] = useState(loaded);
  const [conflict, setConflict] = useState("");
  useLayoutEffect(() => setFile(loaded), [loaded.version]);
  const key = `${machineParam.value ?? ""}:${path}`;
  const draft = drafts.value[key];

  const edit = (text: string, base: TextFile, version = base.version) => {
    const { [key]: _, ...others } = drafts.value;
    drafts.value = text === base.text ? others : { ...others, [key]: { text, version } };
  };
  const save = async (version: string | null) => {
    if (!draft) return;
    try {
      const saved = await saveText(path, draft.text, version);
      edit(drafts.value[key]?.text ?? file.text, saved); // What was typed meanwhile is the next draft.
      setFile(saved);
      setConflict("");
      toast("Saved");
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      setConflict(messageOf(error).replace(path, "the file"));
    }
  };
  const overwrite = async () => {
    const current = await readText(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    await save(current?.version ?? null);
  };
  const discard = async () => {
    const question = { title: "Discard your changes?", body: "The file stays as it is in the machine." };
    if (!(await confirm({ ...question, action: "Discard", danger: true }))) return;
    edit(file.text, file);
    setConflict("");
    await reload();
  };
  const [saveDraft, saving] = useAction(() => draft && save(draft.version));

  return (
    <>
      {conflict && (
        <div class="files-conflict">
          <Banner
            tone="danger"
            action={
              <Button kind="quiet" onClick={overwrite}>
                Overwrite
              </Button>
            }
          >
            Not saved: {conflict}
          </Banner>
        </div>
      )}
      <textarea
        {...VERBATIM}
        class="files-editor"
        aria-label="File content"
        placeholder="This file is empty. Start typing."
        value={draft?.text ?? file.text}
        onInput={(event) => edit(event.currentTarget.value, file, draft?.version)}
        onKeyDown={(event) => {
          if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          saveDraft();
        }}
      />
      <div class="files-bar">
        <span class="muted small truncate">
          {draft ? "Unsaved changes" : `${file.encoding.toUpperCase()} · ${NEWLINES[file.newline]}`}
        </span>
        {draft && (
          <Button kind="quiet" onClick={discard}>
            Discard
          </Button>
        )}
        <Button kind="primary" disabled={!draft} busy={saving} onClick={() => saveDraft()}>
          Save
        </Button>
      </div>
    </>
  );
}

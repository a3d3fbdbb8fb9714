/** Shows and edits a small text file. Unsaved text is a draft, which survives leaving and reloading. */
import { useLayoutEffect, useState } from "preact/hooks";
import { ApiError, messageOf } from "../core/api";
import type { TextFile } from "../core/shapes.generated";
import { Banner, Button, confirm, toast, useAction, VERBATIM } from "../ui";
import { type Draft, draftOf, setDraft } from "./drafts";
import { readText, saveText } from "./service";

const NEWLINES = { lf: "LF", crlf: "CRLF", cr: "CR", mixed: "mixed line endings" };

const belongsTo = (file: TextFile, draft: Draft) => draft.version === file.version || draft.sent === file.text;

/** `path` is absolute. */
export function Editor({ path, file: loaded, reload }: { path: string; file: TextFile; reload(): Promise<void> }) {
  const [file, setFile] = useState(loaded);
  const [conflict, setConflict] = useState("");
  useLayoutEffect(() => setFile(loaded), [loaded.version]);
  // A draft that was begun on other content may be that of an earlier file of this name, so it is only offered.
  const [offered, setOffered] = useState(() => {
    const kept = draftOf(path);
    return Boolean(kept && !belongsTo(loaded, kept));
  });
  const draft = offered ? undefined : draftOf(path);

  const edit = (text: string, base: TextFile, earlier?: Draft) =>
    setDraft(
      path,
      text === base.text && earlier?.sent === undefined ? undefined : { version: base.version, ...earlier, text },
    );
  const current = () => readText(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  const save = async (text: string, version: string | null) => {
    const note = (change: Partial<Draft>) => {
      const latest = draftOf(path);
      if (latest) setDraft(path, { ...latest, ...change });
    };
    try {
      note({ sent: text, ...(version && { version }) });
      const saved = await saveText(path, text, version);
      edit(draftOf(path)?.text ?? file.text, saved); // What was typed meanwhile is the next draft.
      setFile(saved);
      setConflict("");
      toast("Saved");
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      note({ sent: undefined });
      setConflict(messageOf(error).replace(path, "the file"));
    }
  };
  const overwrite = async () => draft && save(draft.text, (await current())?.version ?? null);
  const discard = async () => {
    const question = { title: "Discard your changes?", body: "The file stays as it is in the machine." };
    if (!(await confirm({ ...question, action: "Discard", danger: true }))) return;
    edit(file.text, file);
    setOffered(false);
    setConflict("");
    await reload();
  };
  const [saveDraft, saving] = useAction(async () => {
    if (!draft) return;
    const now = draft.sent === undefined ? null : await current();
    await save(draft.text, now && belongsTo(now, draft) ? now.version : draft.version);
  });

  return (
    <>
      {offered && (
        <div class="files-conflict">
          <Banner
            tone="warn"
            action={
              <Button kind="quiet" onClick={() => setOffered(false)}>
                Show them
              </Button>
            }
          >
            You have unsaved changes from before this file was changed or replaced.
          </Banner>
        </div>
      )}
      {conflict && (
        <div class="files-conflict">
          <Banner
            tone="danger"
            action={
              <Button kind="quiet" careful onClick={overwrite}>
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
        onInput={(event) => edit(event.currentTarget.value, file, draft)}
        readOnly={offered}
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
        {(draft || offered) && (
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

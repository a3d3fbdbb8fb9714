/** The changed files by folder, each of which opens to its lines. */
import { Check, ChevronRight, FileMinus, FilePen, FilePlus, FileSymlink, MessageSquare, Undo2 } from "lucide";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { count } from "../../core/format";
import { reveal } from "../../core/reveal";
import type { ChangedFile, Diff } from "../../core/shapes.generated";
import { Badge, Banner, Button, confirm, Icon, toast, VERBATIM } from "../../ui";
import { Counts, type Line, Lines, patchLines } from "../../ui/diff";
import { CommentList, CommentSheet } from "./comments";
import { act, asSeen } from "./git";
import { folderOf, forgetRead, nameOf, noteRead, readingOf, reviewOf } from "./review";

/** Up to this many start open. More start as a list, with a filter. */
const FEW_FILES = 5;
const ICONS = { added: FilePlus, modified: FilePen, deleted: FileMinus, renamed: FileSymlink };
const MODES: Record<string, string> = { "100644": "a plain file", "100755": "executable", "120000": "a link" };

interface Context {
  id: string;
  base: string;
  reload(): Promise<void>;
  onComment(path: string, lines: Line[], start: number): void;
}

/** What changed about it that its lines do not show. */
function remarks({ status, old_path, binary, cut, patch, added, removed }: ChangedFile): string {
  const mode = MODES[/^new (?:file )?mode (\d+)/m.exec(patch)?.[1] ?? ""];
  const said = [
    old_path && `Renamed from ${reveal(old_path)}.`,
    mode && (status !== "added" || mode !== MODES["100644"]) && `It is now ${mode}.`,
    binary && `A binary file, ${status}.`,
    cut && `Too large to show whole: it has ${count(added + removed, "changed line")}. Run git diff in the terminal.`,
  ];
  return said.filter(Boolean).join(" ") || (added + removed ? "" : `An empty file, ${status}.`);
}

async function discard({ id, reload }: Context, file: ChangedFile): Promise<void> {
  const outcome = file.status === "added" ? "is new, and will be deleted" : "goes back to how the last commit has it";
  const body = `${reveal(file.path)} ${outcome}.`;
  if (!(await confirm({ title: "Discard this change?", body, action: "Discard", danger: true }))) return;
  await act(id, "discard", { files: asSeen([file]) }).finally(reload);
  forgetRead(id, [file]);
  toast("Discarded");
}

function Patch({ file, context }: { file: ChangedFile; context: Context }) {
  const lines = useMemo(() => patchLines(file.patch), [file.patch]);
  const comments = reviewOf(context.id).comments.filter(({ path }) => path === file.path);
  const onTap = ({ target }: MouseEvent) => {
    const index = (target as HTMLElement).dataset.index;
    if (index && getSelection()?.isCollapsed) context.onComment(file.path, lines, Number(index));
  };
  const note = remarks(file);
  return (
    <div class="fold-body">
      {note && <p class="thought">{note}</p>}
      {lines.length > 0 && (
        // biome-ignore lint/a11y: the Comment button below reaches each line by keyboard
        <div onClick={onTap}>
          <Lines lines={lines} numbered />
        </div>
      )}
      {comments.length > 0 && <CommentList id={context.id} comments={comments} />}
      <div class="changes-buttons">
        <Button kind="quiet" icon={MessageSquare} onClick={() => context.onComment(file.path, lines, -1)}>
          Comment
        </Button>
        {context.base === "head" && file.version && (
          <Button kind="quiet" icon={Undo2} onClick={() => discard(context, file)}>
            Discard
          </Button>
        )}
      </div>
    </div>
  );
}

function File({ file, context, startOpen }: { file: ChangedFile; context: Context; startOpen: boolean }) {
  const { id, base } = context;
  const [open, setOpen] = useState(startOpen);
  const frame = useRef<HTMLDivElement>(null);
  const reading = readingOf(id, base, file);
  useEffect(() => {
    if (open && reading === "unread") noteRead(id, base, file);
  }, [open]);
  const toggle = () => {
    noteRead(id, base, file);
    setOpen(!open);
    // Closing it from deep within would otherwise land far down the list.
    if (open) requestAnimationFrame(() => frame.current?.scrollIntoView({ block: "nearest" }));
  };
  const comments = reviewOf(id).comments.filter(({ path }) => path === file.path).length;
  return (
    <div class={`fold changed changed-${file.status} changed-${reading}`} ref={frame}>
      <button type="button" class="fold-line" aria-expanded={open} onClick={toggle}>
        <Icon of={reading === "read" && !open ? Check : ICONS[file.status]} size={16} />
        <span class="fold-subject">{reveal(nameOf(file.path))}</span>
        <span class="visually-hidden">{reading === "read" ? `${file.status}, read` : file.status}</span>
        {reading === "changed" && <Badge tone="warn">Changed</Badge>}
        {comments > 0 && <Badge tone="accent">{count(comments, "comment")}</Badge>}
        <Counts added={file.added} removed={file.removed} />
        <Icon of={ChevronRight} size={14} />
      </button>
      {open && <Patch file={file} context={context} />}
    </div>
  );
}

function byFolder(files: ChangedFile[]): [folder: string, files: ChangedFile[]][] {
  const folders = new Map<string, ChangedFile[]>();
  for (const file of files) {
    const folder = folderOf(file.path);
    folders.set(folder, [...(folders.get(folder) ?? []), file]);
  }
  return [...folders].sort(([one], [other]) => (one < other ? -1 : 1));
}

export function Total({ files }: { files: ChangedFile[] }) {
  const total = (side: "added" | "removed") => files.reduce((sum, file) => sum + file[side], 0);
  return <Counts added={total("added")} removed={total("removed")} />;
}

function Folder({ name, files, context, few }: { name: string; files: ChangedFile[]; context: Context; few: boolean }) {
  const [open, setOpen] = useState(true);
  return (
    <div class="changed-folder">
      {name && (
        <button type="button" class="fold-line" aria-expanded={open} onClick={() => setOpen(!open)}>
          <span class="fold-subject">{reveal(name)}</span>
          {!open && <span>{count(files.length, "file")}</span>}
          {!open && <Total files={files} />}
          <Icon of={ChevronRight} size={14} />
        </button>
      )}
      {open && files.map((file) => <File key={file.path} file={file} context={context} startOpen={few} />)}
    </div>
  );
}

export function Files({ diff, ...rest }: { diff: Diff } & Omit<Context, "onComment">) {
  const [filter, setFilter] = useState("");
  const [commenting, setCommenting] = useState<{ path: string; lines: Line[]; start: number }>();
  const context: Context = { ...rest, onComment: (path, lines, start) => setCommenting({ path, lines, start }) };
  const few = diff.files.length <= FEW_FILES;
  const words = few ? [] : filter.toLowerCase().split(/\s+/);
  const shown = diff.files.filter(({ path }) => words.every((word) => path.toLowerCase().includes(word)));
  const read = diff.files.filter((file) => readingOf(rest.id, rest.base, file) === "read").length;
  return (
    <div class="changes">
      {diff.unlisted > 0 && (
        <Banner tone="warn">{`${count(diff.unlisted, "more file")} changed. Commit or ignore some to see the rest.`}</Banner>
      )}
      {!few && (
        <input
          {...VERBATIM}
          class="input"
          type="search"
          aria-label="Filter files"
          placeholder="Filter files"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      )}
      {diff.files.length > 0 && (
        <p class="section-note">
          {!few && (shown.length < diff.files.length ? `${shown.length} shown. ` : `${read} read. `)}
          Tap a line to comment on it.
        </p>
      )}
      {byFolder(shown).map(([name, files]) => (
        <Folder key={name} name={name} files={files} context={context} few={few} />
      ))}
      {commenting && (
        <CommentSheet
          id={rest.id}
          directory={diff.directory}
          {...commenting}
          onClose={() => setCommenting(undefined)}
        />
      )}
    </div>
  );
}

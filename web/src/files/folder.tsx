/** A folder: where it is, what it holds, and ways to add to it. */
import { File, FilePlus, Folder, FolderOpen, FolderPlus, HardDrive, Image, Plus, RotateCw, Upload } from "lucide";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../core/api";
import { formatBytes, formatRelative } from "../core/format";
import { navigate } from "../core/router";
import type { FileEntry, Found } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { askText, Banner, Button, EmptyState, IconButton, List, Row, Screen, Sheet, SwitchRow, VERBATIM } from "../ui";
import { isImage } from "./content";
import { Menu } from "./menu";
import { Name, NameHeading } from "./name";
import { inside, nameOf, parentOf, placeFor, trail } from "./paths";
import { type Listing, makeFolder, saveText } from "./service";
import { Uploads, uploadInto } from "./uploads";

const ROWS_AT_ONCE = 200;
const FILTER_FROM_ROWS = 15;
const showHidden = stored("files.hidden", false);
const byName = new Intl.Collator(undefined, { numeric: true });

interface Props {
  path: string;
  found: Found;
  listing: Listing;
  error: unknown;
  reload(): Promise<void>;
}

function foldersFirst(a: FileEntry, b: FileEntry): number {
  return Number(b.kind === "folder") - Number(a.kind === "folder") || byName.compare(a.name, b.name);
}

function describe({ kind, link, size, modified }: FileEntry): string {
  if (link !== null) return `Link to ${link}`;
  return kind === "file" ? `${formatBytes(size)} · ${formatRelative(modified)}` : formatRelative(modified);
}

function Trail({ path }: { path: string }) {
  const strip = useRef<HTMLElement>(null);
  useLayoutEffect(() => void strip.current?.scrollTo(strip.current.scrollWidth, 0), []);
  return (
    <nav class="files-trail" aria-label="Folders above" ref={strip}>
      {(path.startsWith("/") ? ["~", ...trail(path)] : trail(path)).map((folder) => (
        <a key={folder} href={`#${placeFor(folder)}`} aria-current={folder === path ? "location" : undefined}>
          {folder === "/" ? "System" : nameOf(folder)}
        </a>
      ))}
    </nav>
  );
}

function FolderSheet({ path, reload, onClose }: Pick<Props, "path" | "reload"> & { onClose(): void }) {
  const create = async (what: string, make: (path: string) => Promise<unknown>) => {
    onClose();
    const apply = (name: string) => make(inside(path, name));
    const name = await askText({ title: `New ${what}`, label: "Name", action: "Create", verbatim: true, apply });
    if (name) navigate(placeFor(inside(path, name)));
  };
  return (
    <Sheet title={nameOf(path)} onClose={onClose}>
      <List>
        <Row icon={FilePlus} title="New file" onClick={() => create("file", (to) => saveText(to, "", null))} />
        <Row icon={FolderPlus} title="New folder" onClick={() => create("folder", makeFolder)} />
      </List>
      <List>
        <SwitchRow title="Show hidden files" checked={showHidden.value} onChange={(on) => (showHidden.value = on)} />
        <Row icon={RotateCw} title="Refresh" onClick={() => reload().then(onClose)} />
        <Row icon={HardDrive} title="Browse the whole system" to={placeFor("/")} onClick={onClose} />
      </List>
    </Sheet>
  );
}

function Entries({ path, found, entries, reload }: Omit<Props, "listing" | "error"> & { entries: FileEntry[] }) {
  const [filter, setFilter] = useState("");
  const [rows, setRows] = useState(ROWS_AT_ONCE);
  const matching = entries.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  return (
    <>
      {(entries.length >= FILTER_FROM_ROWS || filter) && (
        <input
          {...VERBATIM}
          class="input"
          type="search"
          aria-label="Filter by name"
          placeholder="Filter by name"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      )}
      <List>
        {matching.slice(0, rows).map((entry) => (
          <Row
            key={entry.name}
            icon={entry.kind === "folder" ? Folder : isImage(entry.name) ? Image : File}
            title={<Name of={entry.name} />}
            detail={describe(entry)}
            to={placeFor(inside(path, entry.name))}
            actions={<Menu found={{ path: inside(found.path, entry.name), entry }} onChanged={reload} />}
          />
        ))}
      </List>
      {matching.length === 0 && <p class="muted">No name here contains that.</p>}
      {matching.length > rows && (
        <Button onClick={() => setRows(rows + ROWS_AT_ONCE)}>Show more ({matching.length - rows} left)</Button>
      )}
    </>
  );
}

export function FolderScreen({ path, found, listing, error, reload }: Props) {
  const [sheet, setSheet] = useState(false);
  const [dragging, setDragging] = useState(false);
  const picker = useRef<HTMLInputElement>(null);

  const entries = listing.entries.filter(({ name }) => showHidden.value || !name.startsWith(".")).sort(foldersFirst);
  const hidden = listing.entries.length - entries.length;
  const parent = parentOf(path);
  const title = path === "~" ? "Files" : nameOf(path);
  const pick = () => picker.current?.click();
  const take = (files: FileList | null | undefined) => uploadInto(path, [...(files ?? [])], listing.entries);
  const drag = (event: DragEvent) => {
    event.preventDefault();
    setDragging(event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer?.files);
  };
  const actions = (
    <>
      <IconButton icon={Upload} label="Upload files" onClick={pick} />
      <IconButton icon={Plus} label="New, and more" onClick={() => setSheet(true)} />
    </>
  );

  return (
    <Screen title={title} heading={<NameHeading of={title} />} back={parent && placeFor(parent)} actions={actions}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: dropping is a shortcut for the upload button */}
      <div class="files-folder" data-dragging={dragging} onDragOver={drag} onDragLeave={drag} onDrop={drag}>
        {path !== "~" && <Trail path={path} />}
        {Boolean(error) && <Banner tone="danger">{messageOf(error)}</Banner>}
        {listing.next !== null && <Banner>Only the first {listing.entries.length} names are listed.</Banner>}
        <Uploads />
        {entries.length > 0 ? (
          <Entries path={path} found={found} entries={entries} reload={reload} />
        ) : (
          <EmptyState
            icon={FolderOpen}
            title={hidden ? "Only hidden files here" : "This folder is empty"}
            action={
              <Button kind="primary" icon={Upload} onClick={pick}>
                Upload
              </Button>
            }
          >
            {hidden ? "Use + to show them, or to make a file." : "Upload a file, or use + to make one."}
          </EmptyState>
        )}
      </div>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          take(currentTarget.files);
          currentTarget.value = "";
        }}
      />
      {sheet && <FolderSheet path={path} reload={reload} onClose={() => setSheet(false)} />}
    </Screen>
  );
}

/** The queue of uploads, which goes on while other screens show. */
import { signal } from "@preact/signals";
import { RotateCw, X } from "lucide";
import { messageOf, upload } from "../core/api";
import { formatBytes } from "../core/format";
import type { FileEntry, Written } from "../core/shapes.generated";
import { confirm, IconButton, List, Progress, Row, toast } from "../ui";
import { Name } from "./name";
import { inside, nameOf } from "./paths";
import { contentUrl } from "./service";

const LIMIT_BYTES = 2 * 1024 ** 3;

interface Upload {
  file: File;
  url: string;
  cancel: AbortController;
}

const queue = signal<(Upload & { fraction?: number; problem?: string })[]>([]);
let turn = Promise.resolve();

const fits = ({ file }: Upload) => file.size <= LIMIT_BYTES;

function update({ cancel }: Upload, change: { fraction?: number; problem?: string }): void {
  queue.value = queue.value.map((each) => (each.cancel === cancel ? { ...each, ...change } : each));
}

function drop({ cancel }: Upload): void {
  cancel.abort();
  queue.value = queue.value.filter((each) => each.cancel !== cancel);
}

async function send(item: Upload): Promise<void> {
  const { file, url, cancel } = item;
  try {
    if (!fits(item)) throw new Error("It is over the upload limit of 2 GiB. Use scp or rsync for it.");
    const onProgress = (fraction: number) => update(item, { fraction });
    const written = await upload<Written>(url, file, { signal: cancel.signal, onProgress });
    drop(item);
    toast(`Uploaded ${nameOf(written.path)}`, { key: "uploaded" });
  } catch (error) {
    if (cancel.signal.aborted) return;
    update(item, { problem: messageOf(error) });
    const action = fits(item) ? { label: "Retry", run: () => retry(item) } : undefined;
    toast(`Could not upload ${file.name}. ${messageOf(error)}`, { tone: "danger", action });
  }
}

/** The toast and the list both offer this, and only the first tap counts. */
function retry(item: Upload): void {
  if (!queue.value.some((each) => each.cancel === item.cancel && each.problem)) return;
  update(item, { fraction: 0, problem: undefined });
  turn = turn.then(() => send(item));
}

/** Asks before replacing any of `present`. A namesake that nobody agreed to replace is kept. */
export async function uploadInto(folder: string, files: File[], present: FileEntry[]): Promise<void> {
  for (const file of files) {
    const taken = present.some(({ name }) => name === file.name);
    const question = { title: `Replace ${file.name}?`, body: "This folder has a file of that name already." };
    if (taken && !(await confirm({ ...question, action: "Replace", danger: true }))) continue;
    const url = contentUrl(inside(folder, file.name), taken ? "replace" : "rename");
    const item = { file, url, cancel: new AbortController() };
    queue.value = [...queue.value, item];
    turn = turn.then(() => send(item));
  }
}

export function Uploads() {
  return (
    <List>
      {queue.value.map((item) => (
        <Row
          key={item.cancel}
          title={<Name of={item.file.name} />}
          danger={Boolean(item.problem)}
          value={formatBytes(item.file.size)}
          detail={
            item.problem ? (
              <span role="alert">{item.problem}</span>
            ) : (
              <Progress value={item.fraction ?? 0} label={`Uploading ${item.file.name}`} />
            )
          }
          actions={
            <>
              {item.problem && fits(item) && <IconButton icon={RotateCw} label="Retry" onClick={() => retry(item)} />}
              <IconButton icon={X} label={item.problem ? "Dismiss" : "Cancel upload"} onClick={() => drop(item)} />
            </>
          }
        />
      ))}
    </List>
  );
}

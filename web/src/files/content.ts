/** Loads whatever is at a path, in the form in which it can be shown. */
import { useEffect, useRef } from "preact/hooks";
import { ApiError } from "../core/api";
import { machine, machineParam } from "../core/machines";
import { type Resource, useResource } from "../core/resource";
import type { Found, TextFile } from "../core/shapes.generated";
import { draftsAt, setDraft } from "./drafts";
import { inside } from "./paths";
import { find, type Listing, list, readBytes, readText } from "./service";

/** Not SVG: opened by itself it runs scripts, and would do so on this origin. It is shown as text. */
const IMAGE = /\.(png|jpe?g|gif|webp|avif|bmp)$/i;
const LARGEST_IMAGE_BYTES = 25_000_000;

type View =
  | { kind: "folder"; listing: Listing }
  | { kind: "text"; file: TextFile }
  | { kind: "image"; image: Blob }
  | { kind: "other"; why: string };

type Content = View & { found: Found };

export const isImage = (name: string) => IMAGE.test(name);

/** Lists a folder, and drops the drafts of what has left it by other means than this screen. */
async function listAndTidy(folder: string): Promise<Listing> {
  const drafted = draftsAt(folder);
  const listing = await list(folder);
  for (const path of listing.next === null ? drafted : []) {
    if (!listing.entries.some(({ name }) => `${path}/`.startsWith(`${inside(folder, name)}/`))) setDraft(path);
  }
  return listing;
}

async function view({ path, entry }: Found, earlier?: Content): Promise<View> {
  if (entry.kind === "folder") return { kind: "folder", listing: await listAndTidy(path) };
  if (earlier?.kind === "image" && earlier.found.entry.modified === entry.modified) return earlier;
  if (entry.kind === "other") return { kind: "other", why: "This is a device, a socket, a pipe or a broken link." };
  const extension = IMAGE.exec(entry.name)?.[1]?.toLowerCase();
  if (extension && entry.size <= LARGEST_IMAGE_BYTES) {
    return { kind: "image", image: new Blob([await readBytes(path)], { type: `image/${extension}` }) };
  }
  try {
    return { kind: "text", file: await readText(path) };
  } catch (error) {
    if (error instanceof ApiError && [413, 415].includes(error.status)) return { kind: "other", why: error.message };
    throw error;
  }
}

/** Opening a path, or `reload`, wakes the machine. A reconnection or news on the feed does not. */
export function useContent(path: string): Resource<Content> {
  const shown = useRef<Content | undefined>(undefined);
  const resource = useResource(async () => {
    if (shown.current && machine.value?.state !== "awake") return shown.current;
    const found = await find(path);
    shown.current = { ...(await view(found, shown.current)), found };
    return shown.current;
  }, [path, machineParam.value]);
  const awake = machine.value?.state === "awake";
  useEffect(() => void (awake && shown.current && resource.reload()), [awake]);
  const reload = () => {
    shown.current = undefined;
    return resource.reload();
  };
  return { ...resource, reload };
}

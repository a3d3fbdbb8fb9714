/** The files screen: a folder, a text file, a picture, or an offer to download. */
import { Download, FileQuestion } from "lucide";
import { useEffect, useMemo, useState } from "preact/hooks";
import { formatBytes } from "../core/format";
import { machineParam } from "../core/machines";
import { navigate, type ScreenProps } from "../core/router";
import type { Found } from "../core/shapes.generated";
import { Button, EmptyState, ErrorState, Loading, Screen } from "../ui";
import { useContent } from "./content";
import { Editor } from "./editor";
import { FolderScreen } from "./folder";
import { Menu } from "./menu";
import { NameHeading } from "./name";
import { inside, nameOf, parentOf, pathAt, placeFor } from "./paths";
import { download } from "./service";
import "./files.css";

function NotShown({ found, why }: { found: Found; why: string }) {
  const action = found.entry.kind === "file" && (
    <Button kind="primary" icon={Download} onClick={() => download(found.path)}>
      Download ({formatBytes(found.entry.size)})
    </Button>
  );
  return (
    <EmptyState icon={FileQuestion} title="This cannot be shown here" action={action}>
      {why}
    </EmptyState>
  );
}

function Picture({ found, image }: { found: Found; image: Blob }) {
  const url = useMemo(() => URL.createObjectURL(image), [image]);
  const [broken, setBroken] = useState("");
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  if (broken === url) return <NotShown found={found} why="It is not a picture that this browser can read." />;
  return <img class="files-picture" src={url} alt={found.entry.name} onError={() => setBroken(url)} />;
}

function PathScreen({ path }: { path: string }) {
  const { data, error, reload } = useContent(path);
  if (data?.kind === "folder") {
    return <FolderScreen path={path} found={data.found} listing={data.listing} error={error} reload={reload} />;
  }
  const parent = parentOf(path);
  const back = parent && placeFor(parent);
  const follow = (name?: string) =>
    navigate(name && parent ? placeFor(inside(parent, name)) : (back ?? "/files"), { replace: true });
  const menu = data && <Menu found={data.found} onChanged={follow} />;
  const title = path === "~" ? "Files" : nameOf(path);
  return (
    <Screen title={title} heading={<NameHeading of={title} />} back={back} actions={menu} fill>
      {!data && (error ? <ErrorState error={error} retry={reload} /> : <Loading />)}
      {data?.kind === "text" && <Editor path={data.found.path} file={data.file} reload={reload} />}
      {data?.kind === "image" && <Picture found={data.found} image={data.image} />}
      {data?.kind === "other" && <NotShown found={data.found} why={data.why} />}
    </Screen>
  );
}

export default function FilesScreen({ path: segments }: ScreenProps) {
  const path = pathAt(segments);
  return <PathScreen key={`${machineParam.value}:${path}`} path={path} />;
}

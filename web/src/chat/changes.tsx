/** The working tree's diff, file by file. */
import { FileCheck, FileMinus, FilePen, FilePlus, FileSymlink, GitBranch, RotateCw } from "lucide";
import { useMemo, useState } from "preact/hooks";
import { conversationUrl } from "../agent/conversations";
import { api, messageOf } from "../core/api";
import { useFeed } from "../core/feed";
import { useResource } from "../core/resource";
import { reveal } from "../core/reveal";
import { placeOf } from "../core/router";
import type { ChangedFile, Diff } from "../core/shapes.generated";
import { Banner, EmptyState, Icon, IconButton, Loaded, Screen } from "../ui";
import { Counts, Lines, patchLines } from "../ui/diff";
import { Segments } from "../ui/segments";
import { Fold } from "./fold";

const FILES_OPEN_AT_FIRST = 5;
const ICONS = { added: FilePlus, modified: FilePen, deleted: FileMinus, renamed: FileSymlink };

function Patch({ file }: { file: ChangedFile }) {
  const lines = useMemo(() => patchLines(file.patch), [file.patch]);
  if (lines.length) return <Lines lines={lines} />;
  return (
    <p class="thought">{file.binary ? `A binary file, ${file.status}.` : `It was ${file.status}; no lines to show.`}</p>
  );
}

function Files({ diff: { files, branch, directory, truncated } }: { diff: Diff }) {
  const total = (side: "added" | "removed") => files.reduce((sum, file) => sum + file[side], 0);
  return (
    <div class="changes">
      <p class="thread-note">
        <Icon of={GitBranch} size={16} />
        <span class="truncate">
          {branch || "No branch"} · {files.length === 1 ? "1 file" : `${files.length} files`} in {directory}
        </span>
        <Counts added={total("added")} removed={total("removed")} />
      </p>
      {truncated && <Banner tone="warn">This diff is too large to show whole. Run git diff in the terminal.</Banner>}
      {files.map((file, index) => (
        <Fold
          key={file.path}
          icon={ICONS[file.status]}
          label=""
          subject={reveal(file.path)}
          mark={<Counts added={file.added} removed={file.removed} />}
          startOpen={index < FILES_OPEN_AT_FIRST}
        >
          <Patch file={file} />
        </Fold>
      ))}
    </div>
  );
}

export function ChangesScreen({ id }: { id: string }) {
  const [base, setBase] = useState("head");
  const diff = useResource(() => api.get<Diff>(conversationUrl(id, "/diff"), { base }), [id, base]);
  useFeed("chat.entry", ({ conversation_id, entry }) => {
    if (conversation_id === id && entry.event.type === "turn_ended") void diff.reload();
  });
  return (
    <Screen
      title="Changes"
      back={placeOf("chat", id)}
      actions={<IconButton icon={RotateCw} label="Refresh" onClick={diff.reload} />}
    >
      <Segments
        label="Compare"
        value={base}
        onValue={setBase}
        options={[
          ["head", "Uncommitted"],
          ["upstream", "Whole branch"],
        ]}
      />
      {diff.data && diff.error != null && <Banner tone="warn">This may be out of date. {messageOf(diff.error)}</Banner>}
      <Loaded resource={diff}>
        {(data) =>
          data.files.length ? (
            <Files diff={data} />
          ) : (
            <EmptyState icon={FileCheck} title="No changes">
              {base === "head"
                ? "Everything is committed. Whole branch shows the commits too."
                : "This branch is the same as the remote’s default branch."}
            </EmptyState>
          )
        }
      </Loaded>
    </Screen>
  );
}

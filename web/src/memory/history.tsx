/** The commits of memory or of one note, what each changed, and going back. */
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import type { MemoryCommit, Patch } from "../core/shapes.generated";
import { Button, Form, List, Loaded, Row, Screen, Section, Sheet, toast } from "../ui";
import { Lines, patchLines } from "../ui/diff";
import { MEMORY, placeFor } from "./service";

const PAGE_CHANGES = 50;

function ChangeSheet({ change, path, onClose }: { change: MemoryCommit; path: string; onClose(): void }) {
  const patch = useResource(() => api.get<Patch>(`${MEMORY}/history/${change.commit}`), [change.commit]);
  const revert = async () => {
    await api.post(`${MEMORY}/revert`, { commit: change.commit, path: path || null });
    toast(path ? "Restored" : "Undone");
    onClose();
  };
  const files = (text: string) =>
    text
      .split(/^diff --git /m)
      .slice(1)
      .map((part) => ({ name: /.* b\/(.*)/.exec(part)?.[1] ?? "", lines: patchLines(part) }))
      .filter(({ name }) => !path || name === path);
  return (
    <Sheet title={change.message} onClose={onClose}>
      <Form submit={path ? "Restore this version" : "Undo this change"} onSubmit={revert}>
        <Loaded resource={patch}>
          {({ text }) =>
            files(text).map(({ name, lines }) => (
              <Section key={name} note={name}>
                <Lines lines={lines} />
              </Section>
            ))
          }
        </Loaded>
      </Form>
    </Sheet>
  );
}

function Page({ path, skip, onOpen }: { path: string; skip: number; onOpen(change: MemoryCommit): void }) {
  const query = { path: path || undefined, skip };
  const page = useResource(() => api.get<MemoryCommit[]>(`${MEMORY}/history`, query), [path, skip]);
  const [more, setMore] = useState(false);
  return (
    <Loaded resource={page}>
      {(changes) => (
        <>
          <List>
            {changes.map((change) => (
              <Row
                key={change.commit}
                title={change.message}
                detail={`${change.author} · ${formatRelative(change.at)}`}
                onClick={() => onOpen(change)}
              />
            ))}
            {!changes.length && <Row title="Nothing earlier" detail="Changes are committed at the end of each turn." />}
          </List>
          {more && <Page path={path} skip={skip + PAGE_CHANGES} onOpen={onOpen} />}
          {!more && changes.length === PAGE_CHANGES && (
            <Button wide onClick={() => setMore(true)}>
              Show earlier
            </Button>
          )}
        </>
      )}
    </Loaded>
  );
}

export function HistoryScreen({ path }: { path: string }) {
  const [open, setOpen] = useState<MemoryCommit>();
  return (
    <Screen title="History" back={path ? placeFor("note", path) : "/memory"}>
      <Page path={path} skip={0} onOpen={setOpen} />
      {open && <ChangeSheet change={open} path={path} onClose={() => setOpen(undefined)} />}
    </Screen>
  );
}

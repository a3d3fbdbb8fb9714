/** What was done in a conversation's fork, and merging or dropping it. */
import { GitMerge, SquareTerminal, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { api, type Query } from "../core/api";
import { count } from "../core/format";
import { choose, machines } from "../core/machines";
import { useResource } from "../core/resource";
import { reveal } from "../core/reveal";
import type { ForkMerge, ForkWork, MachineView } from "../core/shapes.generated";
import { Banner, Button, confirm, List, Loaded, Row, Section, Sheet, toast } from "../ui";
import { askingOnLoss } from "../ui/losses";

const KINDS = { added: "Added", changed: "Changed", deleted: "Deleted" };

export function sourceOf(fork: MachineView): MachineView | undefined {
  return machines.value.find(({ id }) => id === fork.forked_from);
}

/** Asks first, and again if that would lose something. */
export async function removeMachine({ id, name }: MachineView, verb = "Remove"): Promise<void> {
  const body = "Its files and checkpoints are deleted. Its conversations stay for reading, and memory stays.";
  if (!(await confirm({ title: `${verb} ${name}?`, body, action: verb, danger: true }))) return;
  if (await askingOnLoss(verb, (query) => api.delete(`/api/v1/machines/${id}`, query))) toast(`Removed ${name}`);
}

function PathRow({ path, value }: { path: string; value?: string }) {
  return <Row title={<span class="mono small">~/{reveal(path)}</span>} value={value} />;
}

function Paths({ paths }: { paths: string[] }) {
  return (
    <List>
      {paths.map((path) => (
        <PathRow key={path} path={path} />
      ))}
    </List>
  );
}

function Work({ work: { changes, change_count, commits, left_out } }: { work: ForkWork }) {
  const more = change_count - changes.length;
  return (
    <>
      {change_count + commits === 0 ? (
        <p class="muted">There is nothing to merge.</p>
      ) : (
        <Section
          title={[count(change_count, "change"), commits && count(commits, "commit")].filter(Boolean).join(", ")}
        >
          <List>
            {changes.map(({ path, kind }) => (
              <PathRow key={path} path={path} value={KINDS[kind]} />
            ))}
            {more > 0 && <Row title={`And ${more} more`} />}
          </List>
        </Section>
      )}
      {left_out.length > 0 && (
        <Section title="Left out" note="These changed too. They are hidden or git ignores them, so a merge loses them.">
          <Paths paths={left_out} />
        </Section>
      )}
    </>
  );
}

export function ForkSheet({ fork, onClose }: { fork: MachineView; onClose(): void }) {
  const url = `/api/v1/forks/${fork.id}`;
  const work = useResource(() => api.get<ForkWork>(url), [url], { live: false });
  const [tried, setTried] = useState<{ version?: string; conflicts: string[] }>();
  // The conflicts hide the work, so they give way when that is no longer what the user read.
  const conflicts = tried && tried.version === work.data?.version ? tried.conflicts : [];
  const target = sourceOf(fork) ?? machines.value[0];
  const merge = async (query: Query) => {
    const body = { version: work.data?.version, keep_both: conflicts.length > 0 };
    const done = await api
      .perform<ForkMerge>(`${url}/merge`, body, { ...query, machine: target?.id })
      .catch((error) => {
        void work.reload();
        throw error;
      });
    setTried({ version: body.version, conflicts: done.conflicts });
    const left = done.conflicts.length ? `, with ${count(done.conflicts.length, "conflict")} to resolve` : "";
    if (done.merged) toast([`Merged into ${target?.name}${left}.`, ...done.notes].join(" "));
  };
  return (
    <Sheet title={`Work in ${fork.name}`} onClose={onClose}>
      {conflicts.length > 0 ? (
        <>
          <Banner tone="warn">
            {`${target?.name} changed these too, so nothing was merged. Keeping both puts conflict markers in a repository’s text files, and saves the fork’s version of any other beside it.`}
          </Banner>
          <Paths paths={conflicts} />
        </>
      ) : (
        <Loaded resource={work}>{(data) => <Work work={data} />}</Loaded>
      )}
      <p class="muted small">
        After a merge the conversation goes on in {target?.name}. The fork is removed, with what was installed outside
        its home folder.
      </p>
      {work.data && (
        <Button kind="primary" icon={GitMerge} wide onClick={() => askingOnLoss("Merge", merge)}>
          {conflicts.length ? "Merge and keep both" : `Merge into ${target?.name}`}
        </Button>
      )}
      <List>
        <Row icon={SquareTerminal} title="Open its terminal" to="/terminal" onClick={() => choose(fork)} />
        <Row icon={Trash2} title="Drop the fork" danger onClick={() => removeMachine(fork, "Drop")} />
      </List>
    </Sheet>
  );
}

/** The sheets that commit and push. */
import { Files as FilesIcon, UserRound } from "lucide";
import { useState } from "preact/hooks";
import { count } from "../../core/format";
import { reveal } from "../../core/reveal";
import type { Branch, Diff } from "../../core/shapes.generated";
import { Banner, Field, Form, List, Row, Sheet, SwitchRow, TextArea, toast } from "../../ui";
import { act, asSeen } from "./git";
import { amend, folderOf, forgetRead, nameOf, readingOf, reviewOf } from "./review";

interface Props {
  id: string;
  branch: Branch;
  reload(): Promise<void>;
  onClose(): void;
}

/** Offered only where a pull request could not be opened from. */
function NewBranch({ branch, ...field }: { branch: Branch; value: string; onValue(name: string): void }) {
  if (branch.name && branch.name !== branch.default) return null;
  const hint = branch.name
    ? `A pull request needs one. Leave it empty to stay on ${branch.name}.`
    : "None is checked out.";
  return <Field label="New branch" hint={hint} required={!branch.name} verbatim {...field} />;
}

export function CommitSheet({ id, branch, diff, reload, onClose }: Props & { diff: Diff }) {
  const [left, setLeft] = useState<string[]>([]);
  const [choosing, setChoosing] = useState(false);
  const [name, setName] = useState("");
  const files = diff.files.filter(({ path }) => !left.includes(path));
  const changed = files.filter((file) => readingOf(id, "head", file) === "changed");
  const message = reviewOf(id).commitMessage;
  const commit = async () => {
    if (!files.length) throw new Error("Choose at least one file.");
    const onto = name.trim() ? (await act(id, "branch", { name })).name : diff.branch;
    await act(id, "commit", { message, files: asSeen(files), branch: onto }).finally(reload);
    amend(id, () => ({ commitMessage: "" }));
    forgetRead(id, files);
    toast("Committed");
    onClose();
  };
  return (
    <Sheet title="Commit" onClose={onClose}>
      <Form submit={`Commit to ${name.trim() || diff.branch || "a new branch"}`} onSubmit={commit}>
        <TextArea
          label="Commit message"
          rows={3}
          value={message}
          onValue={(commitMessage) => amend(id, () => ({ commitMessage }))}
          required
          autofocus
        />
        <NewBranch branch={branch} value={name} onValue={setName} />
        <List>
          {!branch.author && (
            <Row icon={UserRound} title="Set your name and email" detail="git needs them" to="/settings/secrets" />
          )}
          <Row
            icon={FilesIcon}
            title={left.length ? `${files.length} of ${diff.files.length} files` : count(files.length, "file")}
            detail={branch.author && `By ${branch.author}`}
            value={!choosing ? "Choose" : files.length ? "None" : "All"}
            onClick={() =>
              choosing ? setLeft(files.length ? diff.files.map(({ path }) => path) : []) : setChoosing(true)
            }
          />
          {choosing &&
            diff.files.map(({ path }) => (
              <SwitchRow
                key={path}
                title={reveal(nameOf(path))}
                detail={reveal(folderOf(path))}
                checked={!left.includes(path)}
                onChange={(on) => setLeft(on ? left.filter((each) => each !== path) : [...left, path])}
              />
            ))}
        </List>
        {changed[0] && (
          <Banner tone="warn">
            {`${changed.length > 1 ? count(changed.length, "file") : reveal(changed[0].path)} changed after you read ${changed.length > 1 ? "them" : "it"}.`}
          </Banner>
        )}
      </Form>
    </Sheet>
  );
}

export function PushSheet({ id, branch, reload, onClose }: Props) {
  const [name, setName] = useState("");
  const commits = branch.commits.slice(0, branch.unpushed);
  const push = async () => {
    const started = name.trim() ? await act(id, "branch", { name }) : branch;
    const { version } = started.head === branch.head && started.remote === branch.remote ? started : branch;
    await act(id, "push", { version }).finally(reload);
    toast("Pushed");
    onClose();
  };
  return (
    <Sheet title={branch.unpushed ? `Push ${count(branch.unpushed, "commit")}` : "Push"} onClose={onClose}>
      <Form submit={`Push to ${name.trim() || branch.name || "a new branch"}`} onSubmit={push}>
        <p class="thread-note">{reveal(branch.remote)}</p>
        <List>
          {commits.map(({ id, subject }) => (
            <Row key={id} title={reveal(subject)} value={id.slice(0, 7)} />
          ))}
          {branch.unpushed > commits.length && <Row title={`And ${branch.unpushed - commits.length} more`} />}
        </List>
        <NewBranch branch={branch} value={name} onValue={setName} />
      </Form>
    </Sheet>
  );
}

/** Opening the branch's pull request, and its checks. */
import { CircleCheck, CircleDashed, CircleMinus, CircleX, ExternalLink, GitPullRequest } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../../core/api";
import { count } from "../../core/format";
import { reveal } from "../../core/reveal";
import type { Branch, Check, ForgeView, PullRequest } from "../../core/shapes.generated";
import { Badge, Banner, Button, Field, Form, Icon, List, Row, Sheet, SwitchRow, TextArea, type Tone } from "../../ui";
import { tellAgent } from "./git";
import { amend, reviewOf } from "./review";

export const PULL_REQUESTS = "/api/v1/pull-requests";
const ICONS = { failed: CircleX, running: CircleDashed, passed: CircleCheck, skipped: CircleMinus };
const STATES = { open: "Open", draft: "Draft", merged: "Merged", closed: "Closed" };

function suggested({ name, commits }: Branch) {
  const inOrder = [...commits].reverse();
  const body = inOrder.length === 1 ? inOrder[0]?.body : inOrder.map(({ subject }) => `- ${subject}`).join("\n");
  return { branch: name, title: inOrder[0]?.subject ?? name, body: body ?? "" };
}

interface OpenProps {
  id: string;
  branch: Branch;
  view: ForgeView;
  reload(): Promise<void>;
  onClose(): void;
}

export function OpenSheet({ id, branch, view, reload, onClose }: OpenProps) {
  const [base, setBase] = useState(view.default_branch);
  const [draft, setDraft] = useState(false);
  const kept = reviewOf(id).pullRequest;
  const text = kept?.branch === branch.name ? kept : suggested(branch);
  const write = (change: Partial<typeof text>) => amend(id, () => ({ pullRequest: { ...text, ...change } }));
  const open = async () => {
    const { remote, upstream, head: commit } = branch;
    await api.post(PULL_REQUESTS, { ...text, remote, upstream, commit, base: base.trim(), draft }).finally(reload);
    amend(id, () => ({ pullRequest: null }));
    onClose();
  };
  return (
    <Sheet title="New pull request" onClose={onClose}>
      <Form submit="Open pull request" onSubmit={open}>
        <Field label="Title" value={text.title} onValue={(title) => write({ title })} maxLength={250} required />
        <TextArea label="Description" value={text.body} onValue={(body) => write({ body })} />
        <Field
          label="Merge into"
          hint={`The branch of ${view.repository} that ${reveal(branch.name)} goes into.`}
          value={base}
          onValue={setBase}
          verbatim
          required
        />
        <List>
          <SwitchRow title="Draft" checked={draft} onChange={setDraft} />
        </List>
      </Form>
    </Sheet>
  );
}

function summary({ checks, checks_problem }: ForgeView): [text: string, tone: Tone] {
  const among = (state: Check["state"]) => checks.filter((check) => check.state === state).length;
  if (among("failed")) return [`${among("failed")} failed`, "danger"];
  if (among("running")) return [`${among("running")} running`, "warn"];
  if (checks_problem) return ["Unknown", "warn"];
  return among("passed") ? [`${among("passed")} passed`, "ok"] : ["No checks", "plain"];
}

function Outward({ url, label }: { url: string; label: string }) {
  return (
    <a class="button button-quiet button-icon" href={url} target="_blank" rel="noopener noreferrer" aria-label={label}>
      <Icon of={ExternalLink} size={18} />
    </a>
  );
}

interface CardProps {
  id: string;
  head: string;
  view: ForgeView;
  pull: PullRequest;
}

function ChecksSheet({ id, head, view, pull, onClose }: CardProps & { onClose(): void }) {
  const failed = view.checks.filter(({ state }) => state === "failed");
  const report = () => {
    const listed = failed.map(({ name, detail, url }) => `- ${[name, detail, url].filter(Boolean).join(" · ")}`);
    tellAgent(
      id,
      [`${count(failed.length, "check")} failed on ${pull.url}. Find out why, and mend it.`, ...listed].join("\n"),
    );
  };
  return (
    <Sheet title="Checks" onClose={onClose}>
      {pull.commit !== head && <Banner>These are of {pull.commit.slice(0, 7)}, which is not your last commit.</Banner>}
      {view.checks_problem && <Banner tone="warn">{view.checks_problem}</Banner>}
      {!view.checks.length && !view.checks_problem && <p class="muted">Nothing has reported on this commit.</p>}
      {failed.length > 0 && (
        <Button kind="primary" wide onClick={report}>
          Ask the agent to mend it
        </Button>
      )}
      <List>
        {view.checks.map(({ name, state, detail, url }, index) => (
          <Row
            key={index}
            icon={ICONS[state]}
            title={name}
            detail={detail}
            value={<Badge tone={state === "failed" ? "danger" : state === "passed" ? "ok" : "plain"}>{state}</Badge>}
            actions={url ? <Outward url={url} label={`Open ${name}`} /> : undefined}
          />
        ))}
      </List>
    </Sheet>
  );
}

export function PullRequestCard(props: CardProps) {
  const { view, pull } = props;
  const [open, setOpen] = useState(false);
  const [text, tone] = summary(view);
  return (
    <>
      <List>
        <Row
          icon={GitPullRequest}
          title={pull.title}
          detail={`#${pull.number} · ${STATES[pull.state]} · into ${pull.base}`}
          value={<Badge tone={tone}>{text}</Badge>}
          onClick={() => setOpen(true)}
          actions={pull.url ? <Outward url={pull.url} label="Open the pull request" /> : undefined}
        />
      </List>
      {open && <ChecksSheet {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

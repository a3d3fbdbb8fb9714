/** Going back to a message, in place or in a fork, and undoing that. */
import { FileMinus, FilePen, FilePlus, GitFork, History, Undo2 } from "lucide";
import { useState } from "preact/hooks";
import { conversationUrl } from "../agent/conversations";
import { ApiError, api } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import { reveal } from "../core/reveal";
import { navigate, placeOf } from "../core/router";
import type { Conversation, FileStep, Message, RewindPlan, Rewound } from "../core/shapes.generated";
import { Banner, Button, Form, Icon, IconButton, List, Loaded, Row, Sheet, SwitchRow, toast } from "../ui";
import { Counts, Lines, patchLines } from "../ui/diff";
import { restoreDraft } from "./draft";
import { Fold } from "./fold";
import "./archive.css";

const ACTIONS = {
  change: [FilePen, "Change"],
  recreate: [FilePlus, "Bring back"],
  delete: [FileMinus, "Delete"],
} as const;

function offerAgain(conversationId: string, message: Message | null): void {
  if (message?.source === "user" && !message.nudge) restoreDraft(conversationId, message);
}

/** Whole, or with `before`, up to a message, which then waits in the fork's composer. */
export async function fork(id: string, before?: { seq: number; message: Message }): Promise<void> {
  const made = await api.post<Conversation>(conversationUrl(id, "/fork"), { before: before?.seq });
  offerAgain(made.id, before?.message ?? null);
  navigate(placeOf("chat", made.id));
  toast("Forked. Both work in the same folder.");
}

function Step({ step, spared, onSpare }: { step: FileStep; spared: boolean; onSpare(spared: boolean): void }) {
  const [icon, label] = ACTIONS[step.action];
  const lines = patchLines(step.patch);
  return (
    <div class="rewind-step">
      <label>
        <input type="checkbox" checked={!spared} onChange={(event) => onSpare(!event.currentTarget.checked)} />
        <span class="visually-hidden">{`${label} ${step.path}`}</span>
      </label>
      <Fold icon={icon} label={label} subject={reveal(step.path)} struck={spared} mark={<Counts {...step} />}>
        {lines.length ? <Lines lines={lines} /> : <p class="thought">There are no lines to show.</p>}
      </Fold>
    </div>
  );
}

function Files({ plan, spare, setSpare }: { plan: RewindPlan; spare: string[]; setSpare(paths: string[]): void }) {
  if (plan.files_problem) return <Banner tone="warn">{`The files cannot go back. ${plan.files_problem}`}</Banner>;
  const unlisted = plan.total_files - plan.files.length;
  return (
    <div>
      <p class="muted">
        {plan.total_files
          ? `${count(plan.total_files - spare.length, "file")} in ${plan.directory} will change, whoever edited them.`
          : "No file will change."}
      </p>
      {plan.files.map((step) => (
        <Step
          key={step.path}
          step={step}
          spared={spare.includes(step.path)}
          onSpare={(spared) => setSpare(spared ? [...spare, step.path] : spare.filter((path) => path !== step.path))}
        />
      ))}
      {unlisted > 0 && <p class="muted">And {unlisted.toLocaleString()} more.</p>}
      {plan.blocked.length > 0 && (
        <Banner tone="warn">{`These cannot come back, since something that a rewind does not cover is in their place: ${plan.blocked.map(reveal).join(", ")}`}</Banner>
      )}
    </div>
  );
}

function RewindSheet({ id, to, undo, onClose }: { id: string; to: number; undo?: boolean; onClose(): void }) {
  const [files, setFiles] = useState(true);
  const [spare, setSpare] = useState<string[]>([]);
  const fetchPlan = () => api.post<RewindPlan>(conversationUrl(id, "/rewind-plan"), { to, files });
  const plan = useResource(fetchPlan, [to, files], { live: false });
  const go = async ({ version, files_problem, files: steps, message }: RewindPlan) => {
    const spared = spare.filter((path) => steps.some((step) => step.path === path));
    try {
      await api.post(conversationUrl(id, "/rewind"), { to, files: files && !files_problem, spare: spared, version });
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) await plan.reload();
      throw error;
    }
    offerAgain(id, message);
    onClose();
  };
  const verb = undo ? "Undo" : "Rewind";
  return (
    <Sheet title={undo ? "Undo this?" : "Rewind to before this message?"} onClose={onClose}>
      <List>
        <SwitchRow
          title="Take the files back too"
          detail="Not ignored or very large files, commits, or anything outside the folder"
          checked={files}
          onChange={setFiles}
        />
      </List>
      <Loaded resource={plan}>
        {(shown) => (
          <Form submit={shown.files_problem ? `${verb} without the files` : verb} onSubmit={() => go(shown)}>
            <p class="muted">
              {shown.messages_set_aside > 0 && `${count(shown.messages_set_aside, "message")} will be set aside. `}
              {shown.messages_brought_back > 0 && `${count(shown.messages_brought_back, "message")} will come back. `}
              You can undo this.
            </p>
            <Files plan={shown} spare={spare} setSpare={setSpare} />
          </Form>
        )}
      </Loaded>
    </Sheet>
  );
}

export function MessageActions({ id, seq, message }: { id: string; seq: number; message: Message }) {
  const [open, setOpen] = useState<"menu" | "rewind">();
  const close = () => setOpen(undefined);
  return (
    <>
      <IconButton icon={History} label="Rewind or fork" class="said-action" onClick={() => setOpen("menu")} />
      {open === "menu" && (
        <Sheet title="Go back to before this message" onClose={close}>
          <List>
            <Row
              icon={Undo2}
              title="Rewind"
              detail="With the files. You see first what changes"
              onClick={() => setOpen("rewind")}
            />
            <Row
              icon={GitFork}
              title="Fork"
              detail="In a new conversation. The files stay"
              onClick={() => fork(id, { seq, message })}
            />
          </List>
        </Sheet>
      )}
      {open === "rewind" && <RewindSheet id={id} to={seq} onClose={close} />}
    </>
  );
}

export function RewoundNote({ id, seq, rewound }: { id: string; seq: number; rewound: Rewound }) {
  const [open, setOpen] = useState(false);
  const files = rewound.files ? `, with ${count(rewound.files, "file")}` : "";
  return (
    <div class="thread-note rewound">
      <Icon of={History} size={16} />
      <span>{rewound.undo ? `A rewind was undone${files}` : `Rewound to before “${rewound.quoted}”${files}`}</span>
      <Button kind="quiet" onClick={() => setOpen(true)}>
        Undo
      </Button>
      {open && <RewindSheet id={id} to={seq} undo onClose={() => setOpen(false)} />}
    </div>
  );
}

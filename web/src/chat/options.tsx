/** The chips under the composer, and the sheets in which a conversation's mode and workplace are chosen. */
import { Check, FilePen, FolderGit2, Hand, type IconNode, Zap } from "lucide";
import { useState } from "preact/hooks";
import type { Mode } from "../agent/conversations";
import type { NewConversation } from "../core/shapes.generated";
import { Button, Field, Form, Icon, List, Row, Sheet } from "../ui";
import { baseName } from "./draft";

export const MODES: Record<Mode, { label: string; detail: string; icon: IconNode }> = {
  auto: { label: "Automatic", detail: "Runs commands and edits files in your machine without asking", icon: Zap },
  edits: { label: "Accept edits", detail: "Edits files freely, and asks before it runs a command", icon: FilePen },
  ask: { label: "Ask first", detail: "Asks before every command and every edit", icon: Hand },
};

export function Chip({
  icon,
  label,
  name,
  onClick,
}: {
  icon: IconNode;
  label: string;
  name?: string;
  onClick(): void;
}) {
  return (
    <button type="button" class="chat-chip" aria-label={name && `${name}: ${label}`} onClick={onClick}>
      <Icon of={icon} size={15} />
      <span class="truncate">{label}</span>
    </button>
  );
}

export function ModeChip({ mode, onChange }: { mode: Mode; onChange(mode: Mode): unknown }) {
  const [open, setOpen] = useState(false);
  const choose = async (chosen: Mode) => {
    await onChange(chosen);
    setOpen(false);
  };
  return (
    <>
      <Chip icon={MODES[mode].icon} name="Approval mode" label={MODES[mode].label} onClick={() => setOpen(true)} />
      {open && (
        <Sheet title="Approval mode" onClose={() => setOpen(false)}>
          <List>
            {Object.entries(MODES).map(([each, { label, detail, icon }]) => (
              <Row
                key={each}
                icon={icon}
                title={label}
                detail={detail}
                value={each === mode ? <Icon of={Check} /> : undefined}
                onClick={() => choose(each as Mode)}
              />
            ))}
          </List>
        </Sheet>
      )}
    </>
  );
}

type Workplace = Pick<NewConversation, "repository" | "directory">;

export function workplaceName({ repository, directory }: Workplace): string {
  const address = repository?.url ?? (directory === "~" ? "" : (directory ?? ""));
  return baseName(address.replace(/(\.git)?\/*$/, "")) || address;
}

function WorkplaceSheet({ value, onDone }: { value: Workplace; onDone(value: Workplace): void }) {
  const [address, setAddress] = useState(value.repository?.url ?? value.directory ?? "");
  const [branch, setBranch] = useState(value.repository?.branch ?? "");
  const [setup, setSetup] = useState(value.repository?.setup ?? "");
  const url = address.trim();
  const folder = /^[~/]/.test(url);
  const submit = () => onDone(folder ? { directory: url } : { repository: { url, branch: branch.trim(), setup } });
  return (
    <Sheet title="Start from a repository" onClose={() => onDone(value)}>
      <Form submit={folder ? "Use this folder" : "Use this repository"} onSubmit={submit}>
        <Field
          label="Repository"
          placeholder="owner/name"
          hint="A GitHub name, a git address, or a folder such as ~/site. A private repository needs a token in Settings › Secrets and git."
          value={address}
          onValue={setAddress}
          verbatim
          required
          autofocus
        />
        {!folder && (
          <>
            <Field
              label="Branch"
              placeholder="The default branch"
              hint="It is created if it does not exist."
              value={branch}
              onValue={setBranch}
              verbatim
            />
            <Field
              label="Setup command"
              placeholder=".roost/setup, if there is one"
              value={setup}
              onValue={setSetup}
              verbatim
            />
          </>
        )}
      </Form>
      {workplaceName(value) && (
        <Button kind="quiet" wide onClick={() => onDone({})}>
          Start in the home folder instead
        </Button>
      )}
    </Sheet>
  );
}

export function WorkplaceChip({ value, onChange }: { value: Workplace; onChange(value: Workplace): void }) {
  const [open, setOpen] = useState(false);
  const name = [workplaceName(value), value.repository?.branch].filter(Boolean).join(" · ");
  const done = (chosen: Workplace) => {
    onChange(chosen);
    setOpen(false);
  };
  return (
    <>
      <Chip
        icon={FolderGit2}
        name={name ? "Repository" : undefined}
        label={name || "Repository"}
        onClick={() => setOpen(true)}
      />
      {open && <WorkplaceSheet value={value} onDone={done} />}
    </>
  );
}

/** What a user brings to each machine: plain variables, and a dotfiles repository. */
import { FolderGit2, RotateCw } from "lucide";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { machine as chosen, machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import type { DotfilesView, Variable, VariableChange } from "../core/shapes.generated";
import { Badge, Field, List, Loaded, Row, Section, TextArea, type Tone } from "../ui";
import { AddRow, EditRow, RemoveButton } from "../ui/editing";
import "./printed.css";

const VARIABLES = "/api/v1/variables";
const DOTFILES = "/api/v1/dotfiles";
const READABLE = "Every program in your machine can read it, the agent too. Keep tokens under Secrets.";

const STATES: Record<Exclude<DotfilesView["state"], "none">, [label: string, tone: Tone]> = {
  waiting: ["At the next wake", "plain"],
  applying: ["Applying", "warn"],
  applied: ["Applied", "ok"],
  failed: ["Failed", "danger"],
};

function Variables() {
  const variables = useResource(() => api.get<Variable[]>(VARIABLES));
  const change = (body: Partial<VariableChange>) => api.patch(VARIABLES, body).then(variables.reload);
  const add = (typed: string, value: string) => {
    const name = typed.trim();
    if (variables.data?.some((each) => each.name === name)) throw new Error(`${name} is set. Tap it to change it.`);
    return change({ set: { [name]: value }, versions: { [name]: "" } });
  };
  return (
    <Section
      title="Variables, readable by the machine"
      note="New terminals and commands get them, and a service does when it restarts. Keep tokens under Secrets."
    >
      <Loaded resource={variables}>
        {(all) => (
          <List>
            {all.map(({ name, value, version, overridden }) => (
              <EditRow
                key={name}
                title={<span class="mono">{name}</span>}
                detail={overridden ? "A secret’s placeholder is used instead" : <span class="mono">{value}</span>}
                actions={
                  <RemoveButton
                    name={name}
                    warning="Programs that are running keep it."
                    onRemove={() => change({ unset: [name], versions: { [name]: version } })}
                  />
                }
                heading={name}
                initial={{ value }}
                version={version}
                onSubmit={(edited, seen) =>
                  change({ set: { [name]: edited.value }, versions: { [name]: seen.version ?? "" } })
                }
              >
                {(bind) => <TextArea label="Value" hint={READABLE} rows={2} {...bind("value")} verbatim autofocus />}
              </EditRow>
            ))}
            <AddRow
              heading="Add a variable"
              initial={{ name: "", value: "" }}
              onSubmit={({ name, value }) => add(name, value)}
            >
              {(bind) => (
                <>
                  <Field label="Name" placeholder="EDITOR" {...bind("name")} verbatim required autofocus />
                  <TextArea label="Value" hint={READABLE} rows={2} {...bind("value")} verbatim />
                </>
              )}
            </AddRow>
          </List>
        )}
      </Loaded>
    </Section>
  );
}

function Dotfiles() {
  const machine = machineParam.value;
  const dotfiles = useResource(() => api.get<DotfilesView>(DOTFILES, { machine }), [machine]);
  const apply = () => api.post(`${DOTFILES}/apply`, undefined, { machine });
  const choose = (repository: string, version?: string) => api.put(DOTFILES, { repository, version });
  return (
    <Section
      title="Dotfiles"
      note="Each new machine clones it to ~/.dotfiles and runs its install.sh, or links its dot files if it has none."
    >
      <Loaded resource={dotfiles}>
        {({ repository, version, state, at, log }) => (
          <>
            <List>
              <EditRow
                icon={FolderGit2}
                title="Repository"
                detail={repository || "Your shell, editor and git set-up"}
                value={repository ? undefined : "Add"}
                actions={
                  repository && (
                    <RemoveButton
                      name="the repository"
                      warning="New machines no longer get it. The files in your machines stay."
                      onRemove={() => choose("", version)}
                    />
                  )
                }
                heading="Dotfiles"
                submit="Save and apply"
                initial={{ repository }}
                version={version}
                onSubmit={async (edited, seen) => {
                  await choose(edited.repository, seen.version);
                  if (chosen.value?.abilities.sleeps) await apply();
                }}
              >
                {(bind) => (
                  <Field
                    label="Repository"
                    placeholder="ada/dotfiles"
                    hint="Its address, or OWNER/NAME on GitHub. Its install script runs as you."
                    {...bind("repository")}
                    verbatim
                    required
                    autofocus
                  />
                )}
              </EditRow>
              {state !== "none" && (
                <Row
                  icon={RotateCw}
                  title="Pull and apply now"
                  detail={at ? `Last run ${formatRelative(at)}` : undefined}
                  value={<Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge>}
                  onClick={apply}
                />
              )}
            </List>
            {log && (
              // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
              <pre class="card mono printed" tabIndex={0}>
                {log}
              </pre>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}

export function Environment() {
  return (
    <>
      <Variables />
      <Dotfiles />
    </>
  );
}

/** The agents that roost can install and sign in, and those that the user added by a command. */
import { Download, LogIn, LogOut, Trash2 } from "lucide";
import { FORMATS } from "../agent/providers";
import { api } from "../core/api";
import { machine as chosenMachine, machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, placeOf } from "../core/router";
import type { Agent, AgentPreferences, KnownAgentView, SignInTerminal } from "../core/shapes.generated";
import { Badge, Banner, Button, Field, IconButton, List, Loaded, Row, Section } from "../ui";
import { AddRow, afterWarning, RemoveButton } from "../ui/editing";

const KNOWN = "/api/v1/known-agents";
const ADDED = "/api/v1/agents";

function account({ signed_in, tunnelled, provider, account, apis }: KnownAgentView): string {
  if (signed_in ?? tunnelled) return "Uses your own sign-in.";
  const unfinished = tunnelled ? "The sign-in is not finished in this machine. " : "";
  if (provider) return `${unfinished}Uses the provider ${provider}, until you sign in to ${account}.`;
  const format = apis.length === 1 && apis[0] ? ` of the format ${FORMATS[apis[0]]}` : "";
  return `${unfinished}Needs a sign-in to ${account}, or a provider${format}.`;
}

function Known({ agent, isDefault, machine }: { agent: KnownAgentView; isDefault: boolean; machine?: string }) {
  const { name, title, state, detail, tunnelled, signed_in } = agent;
  const url = `${KNOWN}/${name}`;
  const signIn = async () => {
    const { terminal } = await api.post<SignInTerminal>(`${url}/sign-in`, undefined, { machine });
    navigate(placeOf("terminal", terminal));
  };
  const signOut = () =>
    afterWarning(`Sign ${title} out?`, "Its login is deleted from this machine.", "Sign out", () =>
      api.delete(`${url}/sign-in`, { machine }),
    );
  const remove = () =>
    afterWarning(`Remove ${title}?`, "Its conversations, settings and login stay.", "Remove", () =>
      api.delete(url, { machine }),
    );
  return (
    <section class="card summary" aria-label={title}>
      <div class="summary-head">
        <h2 class="truncate">
          {title} {isDefault && <Badge tone="ok">Default</Badge>}
        </h2>
        {state === "installed" && <IconButton icon={Trash2} label={`Remove ${title}`} onClick={remove} />}
      </div>
      {state === "failed" ? (
        <Banner tone="danger">
          <span style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>{detail}</span>
        </Banner>
      ) : (
        <p class="muted small plain" role="status">
          {state === "installing" ? `${detail}…` : account(agent)}
        </p>
      )}
      <div class="cluster">
        {state !== "installed" && (
          <Button
            key="install"
            icon={Download}
            busy={state === "installing"}
            onClick={() => api.post(`${url}/install`, undefined, { machine })}
          >
            {{ available: "Install", installing: "Installing", failed: "Try again" }[state]}
          </Button>
        )}
        {state === "installed" && (
          <Button key="in" icon={LogIn} onClick={signIn}>
            {signed_in ? "Sign in again" : "Sign in"}
          </Button>
        )}
        {(tunnelled || signed_in) && (
          <Button key="out" icon={LogOut} onClick={signOut}>
            Sign out
          </Button>
        )}
        {state === "installed" && !isDefault && (
          <Button key="default" onClick={() => api.patch("/api/v1/agent", { agent: name })}>
            Use for new chats
          </Button>
        )}
      </div>
    </section>
  );
}

function Added() {
  const agents = useResource(() => api.get<Agent[]>(ADDED));
  const add = ({ name, command, mode }: Record<"name" | "command" | "mode", string>) =>
    api.post(ADDED, { name: name.trim(), command: ["sh", "-c", command.trim()], asking_mode: mode.trim() });
  return (
    <Section title="Any other agent" note="A program in your machine that speaks the Agent Client Protocol.">
      <List>
        {agents.data
          ?.filter(({ command }) => command.length)
          .map(({ name, command }) => (
            <Row
              key={name}
              title={name}
              detail={<span class="mono">{command.join(" ").replace(/^sh -c /, "")}</span>}
              actions={
                <RemoveButton
                  name={name}
                  warning="Its conversations and its files stay."
                  onRemove={() => api.delete(`${ADDED}/${encodeURIComponent(name)}`)}
                />
              }
            />
          ))}
        <AddRow heading="Add an agent" initial={{ name: "", command: "", mode: "" }} onSubmit={add}>
          {(bind) => (
            <>
              <Field label="Name" placeholder="mine" {...bind("name")} verbatim required autofocus />
              <Field label="Command" placeholder="my-agent --acp" {...bind("command")} verbatim required />
              <Field
                label="Asking mode"
                hint="Its own mode in which it asks before it acts, if it does not start in that."
                {...bind("mode")}
                verbatim
              />
            </>
          )}
        </AddRow>
      </List>
    </Section>
  );
}

export function Agents() {
  const machine = machineParam.value;
  const awake = chosenMachine.value?.state === "awake";
  const known = useResource(() => api.get<KnownAgentView[]>(KNOWN, { machine }), [machine, awake]);
  const preferences = useResource(() => api.get<AgentPreferences>("/api/v1/agent"));
  return (
    <>
      <Loaded resource={known}>
        {(all) =>
          all.map((agent) => (
            <Known
              key={agent.name}
              agent={agent}
              isDefault={preferences.data?.agent === agent.name}
              machine={machine}
            />
          ))
        }
      </Loaded>
      <p class="section-note">
        A sign-in is the vendor’s own, in a terminal. The login stays on your machine’s disk, and roost does not read
        that traffic. The vendor’s terms say what a subscription may be used for.
      </p>
      <Added />
    </>
  );
}

/** MCP servers: the user's own, with their sign-ins, and the operator's. */
import { Plug, RotateCw } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { api, messageOf } from "../core/api";
import { useResource } from "../core/resource";
import { navigate, place, placeQuery } from "../core/router";
import type { ServerView, SignIn } from "../core/shapes.generated";
import {
  Badge,
  Banner,
  Button,
  Field,
  Form,
  List,
  Loaded,
  Row,
  Section,
  Select,
  Sheet,
  toast,
  toastError,
} from "../ui";
import { ChangedElsewhere } from "../ui/changed-elsewhere";
import { AddRow, Copyable, RemoveButton } from "../ui/editing";

const PATH = "/api/v1/tools/mcp";
const CALLBACK = `${location.origin}/api/v1/tools/oauth/callback`;
const BLANK = { name: "", url: "", method: "oauth", token: "", client_id: "", client_secret: "", scope: "" };
const METHODS: [string, string][] = [
  ["oauth", "Sign in, if it asks"],
  ["token", "A token or API key"],
  ["client", "Sign in, with my own OAuth client"],
];

async function signIn(name: string): Promise<void> {
  location.assign((await api.post<SignIn>(`${PATH}/${name}/sign-in`)).url);
}

function Status({ state, oauth, missing_scopes }: ServerView) {
  if (state === "ready" && missing_scopes.length) return <Badge tone="warn">Wants more access</Badge>;
  if (state === "ready") return <Badge tone="ok">Ready</Badge>;
  if (state === "failed") return <Badge tone="danger">Not running</Badge>;
  return <Badge tone="warn">{oauth ? "Sign in" : "Token refused"}</Badge>;
}

function NewToken({ server, onSaved }: { server: ServerView; onSaved(): void }) {
  const [token, setToken] = useState("");
  const [version, setVersion] = useState(server.version);
  const save = async () => {
    await api.put(`${PATH}/${server.name}/token`, { token, version });
    onSaved();
    toast(`${server.name} took the new token`);
  };
  return (
    <Form submit="Replace the token" onSubmit={save}>
      <Field label="New token" type="password" value={token} onValue={setToken} verbatim required />
      <ChangedElsewhere
        seen={{ value: version, onValue: setVersion }}
        current={server.version}
        summary={`It has another token now, for ${server.host}.`}
      />
    </Form>
  );
}

function ServerRow({ server, reload }: { server: ServerView; reload(): Promise<void> }) {
  const [open, setOpen] = useState(false);
  const { name, host, state, oauth, actions, missing_scopes } = server;
  const beside = (
    <>
      {host && (
        <RemoveButton
          name={name}
          warning="roost forgets its credentials, and the agent loses its tools."
          onRemove={() => api.delete(`${PATH}/${name}`).then(reload)}
        />
      )}
      {open && (
        <Sheet title={name} onClose={() => setOpen(false)}>
          <p class={actions.length ? "mono" : "muted"}>{actions.join(", ") || "It has listed no tools yet."}</p>
          {missing_scopes.length > 0 && (
            <Banner tone="warn">
              Some of its tools need more access: {missing_scopes.join(", ")}.{" "}
              {oauth ? "The next sign-in asks for it." : "Give it a token that has it."}
            </Banner>
          )}
          {oauth && (
            <Button kind={state === "ready" ? "secondary" : "primary"} wide onClick={() => signIn(name)}>
              {state === "ready" ? "Sign in again" : "Sign in"}
            </Button>
          )}
          {host && !oauth && <NewToken server={server} onSaved={() => setOpen(false)} />}
          {host && (
            <Button icon={RotateCw} wide onClick={() => api.post(`${PATH}/${name}/refresh`).then(reload)}>
              Refresh its tools
            </Button>
          )}
        </Sheet>
      )}
    </>
  );
  return (
    <Row
      icon={Plug}
      title={name}
      detail={host ?? "Set up by the operator"}
      value={<Status {...server} />}
      actions={(host || open) && beside}
      onClick={() => setOpen(true)}
    />
  );
}

function AddServer({ reload }: { reload(): Promise<void> }) {
  const add = async ({ name, url, method, token, ...client }: typeof BLANK) => {
    const credentials = method === "token" ? { token } : method === "client" ? client : {};
    const added = await api.post<ServerView>(PATH, { name: name.trim().toLowerCase(), url, ...credentials });
    await reload();
    if (added.state === "sign_in" || method === "client") await signIn(added.name).catch(toastError);
  };
  return (
    <AddRow heading="Add a server" initial={BLANK} onSubmit={add}>
      {(bind, { method }) => (
        <>
          <Field label="Name" placeholder="notes" maxLength={32} {...bind("name")} verbatim required autofocus />
          <Field label="Address" inputMode="url" placeholder="https://…/mcp" {...bind("url")} verbatim required />
          <Select label="Access" options={METHODS} {...bind("method")} />
          {method === "token" && <Field label="Token" type="password" {...bind("token")} verbatim required />}
          {method === "client" && (
            <>
              <p class="muted">Give the client this redirect address:</p>
              <Copyable text={CALLBACK} label="Copy the redirect address" />
              <Field label="Client id" {...bind("client_id")} verbatim required />
              <Field label="Client secret" type="password" {...bind("client_secret")} verbatim />
              <Field label="Scopes" placeholder="What the server asks for" {...bind("scope")} verbatim />
            </>
          )}
        </>
      )}
    </AddRow>
  );
}

/** Hands the server what a sign-in came back with. Returns why that failed, if it did. */
function useReturn(reload: () => Promise<void>): string {
  const [problem, setProblem] = useState("");
  const query = placeQuery.value;
  useEffect(() => {
    if (!query.has("state")) return;
    navigate(place.value, { replace: true });
    api
      .post<ServerView>("/api/v1/tools/oauth/finish", Object.fromEntries(query))
      .then(({ name, state }) =>
        state === "ready" ? toast(`Signed in to ${name}`) : setProblem(`${name} refused the sign-in.`),
      )
      .catch((error) => setProblem(messageOf(error)))
      .finally(reload);
  }, [query]);
  return problem;
}

export function McpServers() {
  const servers = useResource(() => api.get<ServerView[]>(PATH));
  const problem = useReturn(servers.reload);
  return (
    <>
      {problem && <Banner tone="danger">{problem}</Banner>}
      <Loaded resource={servers}>
        {(list) => (
          <Section note="Each server gives the agent more tools, and its credentials never enter your machine. You are asked before a tool runs, unless its server says that it only reads.">
            <List>
              {list.map((server) => (
                <ServerRow key={server.name} server={server} reload={servers.reload} />
              ))}
              <AddServer reload={servers.reload} />
            </List>
          </Section>
        )}
      </Loaded>
    </>
  );
}

/** Tokens that the server adds to a machine's requests, and the name on its commits. */
import { GitPullRequest, LockKeyhole, Signature } from "lucide";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { session } from "../core/session";
import type { SecretInfo, VersionedGitIdentity } from "../core/shapes.generated";
import { Badge, confirm, Field, List, Loaded, Row, Section, Select } from "../ui";
import { AddRow, EditRow, RemoveButton } from "../ui/editing";
import { hostsIn } from "./policy";

const NEW_SECRET = {
  name: "",
  value: "",
  hosts: "",
  kind: "header",
  header: "authorization",
  username: "",
  variable: "",
  whose: "own",
};

function secretUrl(name: string, shared: boolean): string {
  return `/api/v1${shared ? "/admin" : ""}/secrets/${encodeURIComponent(name)}`;
}

function Remove({
  secret: { name, shared, version },
  all,
  onDone,
}: {
  secret: SecretInfo;
  all: SecretInfo[];
  onDone(): unknown;
}) {
  if (shared && !session.value?.user.admin) return null;
  const warning =
    !shared && all.some((each) => each.overridden && each.name === name)
      ? "The shared secret of that name is used from then on."
      : `Programs that use it are refused from then on${shared ? ", in every user’s machine" : ""}.`;
  return (
    <RemoveButton
      name={shared ? `the shared ${name}` : name}
      warning={warning}
      onRemove={() => api.delete(secretUrl(name, shared), { version }).then(onDone)}
    />
  );
}

function GitIdentity() {
  const identity = useResource(() => api.get<VersionedGitIdentity>("/api/v1/git-identity"));
  if (!identity.data) return null;
  const { name, email, version } = identity.data;
  return (
    <EditRow
      icon={Signature}
      title="Git identity"
      detail={[name, email].filter(Boolean).join(" · ") || "The name and email on your commits"}
      value={name || email ? undefined : "Add"}
      heading="Git identity"
      initial={{ name, email }}
      version={version ?? undefined}
      onSubmit={(values, seen) =>
        api.put("/api/v1/git-identity", { ...values, version: seen.version }).then(identity.reload)
      }
    >
      {(bind) => (
        <>
          <Field label="Name" {...bind("name")} autofocus />
          <Field label="Email" type="email" {...bind("email")} />
        </>
      )}
    </EditRow>
  );
}

function mayReplace({ name, hosts, shared }: SecretInfo): Promise<boolean> {
  const whose = shared ? "Every user shares" : "You have";
  const body = `${whose} a secret of that name, for ${hosts.join(", ")}. Its value cannot be recovered.`;
  return confirm({ title: `Replace ${name}?`, body, action: "Replace", danger: true });
}

function AddSecret({ all, onDone }: { all: SecretInfo[]; onDone(): unknown }) {
  const add = async ({ name, whose, hosts, username, variable, ...rest }: typeof NEW_SECRET) => {
    const old = all.find((each) => each.name === name.trim() && each.shared === (whose === "shared"));
    if (old && !(await mayReplace(old))) throw new Error(`The secret ${old.name} is kept. Give this one another name.`);
    const body = {
      ...rest,
      version: old?.version ?? "",
      hosts: hostsIn(hosts),
      username: username.trim() || undefined,
      variable: variable.trim() || null,
    };
    await api.put(secretUrl(name.trim(), whose === "shared"), body);
    await onDone();
  };
  return (
    <AddRow heading="Add a secret" initial={NEW_SECRET} onSubmit={add}>
      {(bind, { kind }) => (
        <>
          <Field label="Name" placeholder="npm" {...bind("name")} verbatim required autofocus />
          <Field label="Value" type="password" {...bind("value")} verbatim required />
          <Field
            label="Hosts"
            placeholder="api.example.com"
            hint="It is sent to these and to no others."
            {...bind("hosts")}
            verbatim
            required
          />
          <Select
            label="Sent as"
            {...bind("kind")}
            options={[
              ["header", "A header"],
              ["git", "A git password"],
            ]}
          />
          {kind === "header" ? (
            <Field key="header" label="Header" {...bind("header")} verbatim required />
          ) : (
            <Field key="user" label="Git user" placeholder="x-access-token" {...bind("username")} verbatim />
          )}
          <Field
            label="Environment variable"
            placeholder="Optional"
            hint="It holds the placeholder in your machine."
            {...bind("variable")}
            verbatim
          />
          {session.value?.user.admin && (
            <Select
              label="For"
              {...bind("whose")}
              options={[
                ["own", "Only me"],
                ["shared", "Every user"],
              ]}
            />
          )}
        </>
      )}
    </AddRow>
  );
}

export function Secrets() {
  const secrets = useResource(() => api.get<SecretInfo[]>("/api/v1/secrets"));
  return (
    <Loaded resource={secrets}>
      {(all) => {
        const github = all.find(({ name }) => name === "github");
        const ownGithub = github?.shared ? undefined : github;
        return (
          <>
            <Section
              title="Git"
              note="With both set, git and gh work in your machine, and the agent can push and open pull requests."
            >
              <List>
                <EditRow
                  icon={GitPullRequest}
                  title="GitHub token"
                  detail={
                    github
                      ? github.shared
                        ? "Shared by an admin"
                        : `Saved ${formatRelative(github.updated_at)}`
                      : "For private repositories and pushing"
                  }
                  value={github ? undefined : "Add"}
                  actions={github && <Remove secret={github} all={all} onDone={secrets.reload} />}
                  heading="GitHub token"
                  initial={{ value: "" }}
                  version={ownGithub?.version ?? ""}
                  submit={ownGithub && "Replace"}
                  onSubmit={({ value }, { version }) =>
                    api.put(secretUrl("github", false), { value: value.trim(), version }).then(secrets.reload)
                  }
                >
                  {(bind) => (
                    <Field
                      label="Token"
                      type="password"
                      placeholder="github_pat_…"
                      hint="Give it read and write access to contents and pull requests, in only the repositories that you need."
                      {...bind("value")}
                      verbatim
                      required
                      autofocus
                    />
                  )}
                </EditRow>
                <GitIdentity />
              </List>
            </Section>
            <Section
              title="Other secrets"
              note="A secret never enters your machine. Programs there get a placeholder, which the server replaces on the way out."
            >
              <List>
                {all
                  .filter((secret) => secret !== github)
                  .map((secret) => (
                    <Row
                      key={secretUrl(secret.name, secret.shared)}
                      icon={LockKeyhole}
                      title={secret.name}
                      detail={[
                        secret.hosts.join(", "),
                        secret.variable && `$${secret.variable}`,
                        secret.overridden && "yours is used instead",
                      ]
                        .filter(Boolean)
                        .join(" · ")}
                      value={secret.shared ? <Badge>Shared</Badge> : undefined}
                      actions={<Remove secret={secret} all={all} onDone={secrets.reload} />}
                    />
                  ))}
                <AddSecret all={all} onDone={secrets.reload} />
              </List>
            </Section>
          </>
        );
      }}
    </Loaded>
  );
}

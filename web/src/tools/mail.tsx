/** The mail account that the agent's `mail` tool uses. */
import { Mail as Envelope, Plus } from "lucide";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import type { Endpoint, MailSettings, MailView } from "../core/shapes.generated";
import { Field, List, Loaded, Section } from "../ui";
import { ChangedElsewhere } from "../ui/changed-elsewhere";
import { type Editing, EditRow, RemoveButton } from "../ui/editing";

const PATH = "/api/v1/tools/mail";
const PORTS = { imap: 993, smtp: 587 };

type Values = Record<"address" | "name" | "username" | "password" | "imap" | "smtp" | "version", string>;

const written = (endpoint?: Endpoint) => (endpoint ? `${endpoint.host}:${endpoint.port}` : "");

function usualHost(kind: keyof typeof PORTS, address: string): string {
  return `${kind}.${address.split("@")[1]?.trim() || "example.com"}`;
}

function endpointOf(kind: keyof typeof PORTS, values: Values, old?: Endpoint): Endpoint {
  const text = values[kind].trim() || usualHost(kind, values.address);
  if (old && text === written(old)) return old;
  const [, host = text, port] = /^(.*):(\d+)$/.exec(text) ?? [];
  return { host, port: port ? Number(port) : PORTS[kind], security: null };
}

function summary(account: MailSettings | null): string {
  if (!account) return "The account was removed.";
  const { name, address, username, imap, smtp } = account;
  return `It is now ${[name, address, username, written(imap), written(smtp)].filter(Boolean).join(", ")}.`;
}

function form(account: MailSettings | null, version: string, saved: () => unknown): Editing<Values> {
  return {
    heading: account ? "Mail account" : "Add your mail account",
    submit: "Check and save",
    initial: {
      address: account?.address ?? "",
      name: account?.name ?? "",
      username: account?.username ?? "",
      password: "",
      imap: written(account?.imap),
      smtp: written(account?.smtp),
      version,
    },
    onSubmit: (values) => {
      const [imap, smtp] = [endpointOf("imap", values, account?.imap), endpointOf("smtp", values, account?.smtp)];
      return api.put(PATH, { ...values, imap, smtp }).then(saved);
    },
    children: (bind, { address }) => (
      <>
        <Field label="Address" type="email" {...bind("address")} required autofocus={!account} />
        <Field
          label="Password"
          type="password"
          placeholder={account ? "Unchanged" : undefined}
          hint="Gmail, iCloud and Fastmail want an app password."
          {...bind("password")}
          required={!account}
          verbatim
        />
        <Field label="IMAP server" placeholder={`${usualHost("imap", address)}:993`} {...bind("imap")} verbatim />
        <Field label="SMTP server" placeholder={`${usualHost("smtp", address)}:587`} {...bind("smtp")} verbatim />
        <Field label="User name" placeholder="The address" {...bind("username")} verbatim />
        <Field label="Your name" placeholder="As recipients see it" {...bind("name")} />
        <ChangedElsewhere seen={bind("version")} current={version} summary={summary(account)} />
      </>
    ),
  };
}

export function Mail() {
  const mail = useResource(() => api.get<MailView>(PATH));
  return (
    <Loaded resource={mail}>
      {({ account, version = "" }) => (
        <Section note="The agent can search, read and sort this mailbox, and asks you before it sends or deletes. The password stays on the server and never enters your machine.">
          <List>
            {/* One row for both, so that an open form outlives a change from another device. */}
            <EditRow
              icon={account ? Envelope : Plus}
              title={account?.address ?? <span class="row-add">Add your mail account</span>}
              detail={account ? written(account.imap) : undefined}
              actions={
                account && (
                  <RemoveButton
                    name={account.address}
                    warning="roost forgets the password. Your mail stays where it is."
                    onRemove={() => api.delete(PATH).then(mail.reload)}
                  />
                )
              }
              {...form(account, version, mail.reload)}
            />
          </List>
        </Section>
      )}
    </Loaded>
  );
}

/** The vault's page in Settings: requests, entries, and importing. */
import { FileUp, KeyRound, MessageCircleQuestion } from "lucide";
import { useRef, useState } from "preact/hooks";
import { api, messageOf, upload } from "../core/api";
import { useResource } from "../core/resource";
import { placeOf, type ScreenProps } from "../core/router";
import { AddRow, type Editing, EditRow, RemoveButton } from "../settings/parts";
import { Banner, Field, List, Loaded, Row, Section } from "../ui";
import { FIELDS, type FieldName, RequestPage, type SecretRequest } from "./vault-request";

const MOST_SHOWN = 50;
const SEARCH_FROM = 8;
const BLANK = { name: "", sites: "", username: "", password: "", totp: "", text: "", senders: "" };

interface Entry {
  name: string;
  sites: string[];
  fields: FieldName[];
  senders: string[];
}

interface Imported {
  added: number;
  already_there: number;
  problems: { line: number; message: string }[];
  more_problems: number;
}

const entryUrl = (name: string) => `/api/v1/vault/entries/${encodeURIComponent(name)}`;
const words = (text: string) => text.split(/[\s,]+/).filter(Boolean);

function save({ name, sites, senders, ...values }: typeof BLANK) {
  return api.put(entryUrl(name), { ...values, sites: words(sites), senders: words(senders) });
}

function fieldsOf(entry?: Entry): Editing<typeof BLANK>["children"] {
  return (bind) => (
    <>
      {!entry && <Field label="Name" placeholder="my-shop" {...bind("name")} verbatim required autofocus />}
      <Field
        label="Sites"
        placeholder="example.com"
        hint="It is typed on these and no others. *.example.com is every name below."
        {...bind("sites")}
        verbatim
        required
      />
      {(Object.keys(FIELDS) as FieldName[]).map((field) => (
        <Field
          key={field}
          {...FIELDS[field]}
          placeholder={entry?.fields.includes(field) ? "Unchanged" : undefined}
          {...bind(field)}
          verbatim
        />
      ))}
      <Field
        label="Codes are mailed from"
        hint="Only if that is not the site’s own domain."
        {...bind("senders")}
        verbatim
      />
    </>
  );
}

function Entries({ entries, reload }: { entries: Entry[]; reload(): unknown }) {
  const [search, setSearch] = useState("");
  const found = entries.filter(({ name, sites }) => [name, ...sites].join(" ").includes(search.trim().toLowerCase()));
  const add = async (values: typeof BLANK) => {
    const name = words(values.name.toLowerCase()).join("-");
    if (entries.some((entry) => entry.name === name)) throw new Error(`There is already an entry called ${name}.`);
    await save({ ...values, name }).then(reload);
  };
  const note =
    found.length > MOST_SHOWN
      ? `${found.length - MOST_SHOWN} more are not shown. Search for them.`
      : "Your agent can have these typed into its browser, on their own sites. It is not shown them.";
  return (
    <>
      {(entries.length >= SEARCH_FROM || search) && (
        <Field label="Search" type="search" value={search} onValue={setSearch} />
      )}
      <Section title="Logins" note={note}>
        <List>
          {found.slice(0, MOST_SHOWN).map((entry) => (
            <EditRow
              key={entry.name}
              icon={KeyRound}
              title={entry.name}
              detail={entry.sites.join(", ") || "It cannot be read. Enter it again."}
              actions={
                <RemoveButton
                  name={entry.name}
                  warning="Your agent can no longer sign in with it. Browser profiles stay signed in."
                  onRemove={() => api.delete(entryUrl(entry.name)).then(reload)}
                />
              }
              heading={entry.name}
              initial={{ ...BLANK, name: entry.name, sites: entry.sites.join(", "), senders: entry.senders.join(", ") }}
              onSubmit={(values) => save(values).then(reload)}
            >
              {fieldsOf(entry)}
            </EditRow>
          ))}
          <AddRow heading="Add a login" initial={BLANK} onSubmit={add}>
            {fieldsOf()}
          </AddRow>
        </List>
      </Section>
    </>
  );
}

function Import() {
  const input = useRef<HTMLInputElement>(null);
  const [outcome, setOutcome] = useState<Imported | string>();
  const send = async ({ currentTarget: field }: { currentTarget: HTMLInputElement }) => {
    const [file] = field.files ?? [];
    if (file) setOutcome(await upload<Imported>("/api/v1/vault/import", file, { method: "POST" }).catch(messageOf));
    field.value = "";
  };
  return (
    <Section title="Import" note="The file holds your passwords unencrypted. Delete it afterwards.">
      <input ref={input} type="file" accept=".csv,.tsv,.txt,text/csv" hidden onChange={send} />
      <div class="stack">
        <List>
          <Row
            icon={FileUp}
            title="Import a CSV export"
            detail="From your browser or password manager"
            onClick={() => input.current?.click()}
          />
        </List>
        {typeof outcome === "string" && <Banner tone="danger">{outcome}</Banner>}
        {typeof outcome === "object" && (
          <Banner tone={outcome.problems.length ? "warn" : "ok"}>
            <p>
              {outcome.added} added{outcome.already_there ? `, ${outcome.already_there} already there` : ""}.
            </p>
            {outcome.problems.map(({ line, message }) => (
              <p key={`${line}${message}`}>
                Line {line}. {message}
              </p>
            ))}
            {outcome.more_problems > 0 && <p>And {outcome.more_problems} more.</p>}
          </Banner>
        )}
      </div>
    </Section>
  );
}

function Overview() {
  const entries = useResource(() => api.get<Entry[]>("/api/v1/vault/entries"), [], ["vault.changed"]);
  const requests = useResource(() => api.get<SecretRequest[]>("/api/v1/vault/requests"), [], ["vault.changed"]);
  return (
    <>
      {!!requests.data?.length && (
        <Section title="Your agent asks for">
          <List>
            {requests.data.map(({ id, sites, reason }) => (
              <Row
                key={id}
                icon={MessageCircleQuestion}
                title={sites.join(", ")}
                detail={reason}
                to={placeOf("settings", "vault", id)}
              />
            ))}
          </List>
        </Section>
      )}
      <Loaded resource={entries}>{(all) => <Entries entries={all} reload={entries.reload} />}</Loaded>
      <Import />
    </>
  );
}

export function VaultSettings({ path: [id] }: ScreenProps) {
  return id ? <RequestPage id={id} /> : <Overview />;
}

/** The vault's page in Settings: requests, entries, and importing. */
import { FileUp, KeyRound, MessageCircleQuestion } from "lucide";
import { Fragment } from "preact";
import { useRef, useState } from "preact/hooks";
import { api, messageOf, upload } from "../core/api";
import { useResource } from "../core/resource";
import { placeOf, type ScreenProps } from "../core/router";
import type { Imported, VaultEntryView, VaultRequest } from "../core/shapes.generated";
import { Banner, Button, Field, List, Loaded, Row, Section, Sheet, SwitchRow } from "../ui";
import { ChangedElsewhere } from "../ui/changed-elsewhere";
import { AddRow, type Editing, EditRow, RemoveButton } from "../ui/editing";
import { FIELDS, RequestPage } from "./vault-request";

const MOST_SHOWN = 50;
const SEARCH_FROM = 8;
const SECRETS = ["password", "totp", "text"] as const;
const BLANK = {
  name: "",
  sites: "",
  username: "",
  password: "",
  totp: "",
  text: "",
  senders: "",
  clear: "",
  version: "",
};

const entryUrl = (name: string) => `/api/v1/vault/entries/${encodeURIComponent(name)}`;
const words = (text: string) => text.split(/[\s,]+/).filter(Boolean);
const described = ({ username, sites }: VaultEntryView) => [username, sites.join(", ")].filter(Boolean).join(" · ");

function save({ name, sites, senders, clear, ...values }: typeof BLANK) {
  // The form shows the user name, so an empty one is meant.
  const lists = { sites: words(sites), senders: words(senders), clear: ["username", ...words(clear)] };
  return api.put(entryUrl(name), { ...values, ...lists });
}

function fieldsOf(entry?: VaultEntryView): Editing<typeof BLANK>["children"] {
  return (bind, { clear }) => (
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
      <Field {...FIELDS.username} {...bind("username")} verbatim />
      {SECRETS.map((field) => {
        const [held, cleared] = [entry?.fields.includes(field), words(clear).includes(field)];
        const setCleared = (on: boolean) => bind("clear").onValue(on ? `${clear} ${field}` : clear.replace(field, ""));
        return (
          <Fragment key={field}>
            <Field
              {...FIELDS[field]}
              placeholder={held ? (cleared ? "Deleted when you save" : "Unchanged") : undefined}
              {...bind(field)}
              verbatim
            />
            {held && (
              <List>
                <SwitchRow
                  title={`Clear the ${FIELDS[field].label.toLowerCase()}`}
                  checked={cleared}
                  onChange={setCleared}
                />
              </List>
            )}
          </Fragment>
        );
      })}
      <Field
        label="Codes are mailed from"
        hint="Only if that is not the site’s own domain."
        {...bind("senders")}
        verbatim
      />
      {entry && (
        <ChangedElsewhere seen={bind("version")} current={entry.version} summary={`It is now ${described(entry)}.`} />
      )}
    </>
  );
}

function Entries({ entries, reload }: { entries: VaultEntryView[]; reload(): unknown }) {
  const [search, setSearch] = useState("");
  const found = entries.filter(({ name, username, sites }) =>
    [name, username, ...sites].join(" ").toLowerCase().includes(search.trim().toLowerCase()),
  );
  const add = async (values: typeof BLANK) => {
    const name = words(values.name.toLowerCase()).join("-");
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
              detail={described(entry) || "It cannot be read. Enter it again."}
              actions={
                <RemoveButton
                  name={entry.name}
                  warning="Your agent can no longer sign in with it. Browser profiles stay signed in."
                  onRemove={() => api.delete(entryUrl(entry.name)).then(reload)}
                />
              }
              heading={entry.name}
              initial={{
                ...BLANK,
                name: entry.name,
                username: entry.username,
                sites: entry.sites.join(", "),
                senders: entry.senders.join(", "),
                version: entry.version,
              }}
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

/** In a sheet, since the new logins push the rest of the page out of view. */
function Outcome({ outcome, onClose }: { outcome: Imported | string; onClose(): void }) {
  if (typeof outcome === "string") {
    return (
      <Sheet title="The import failed" onClose={onClose}>
        <Banner tone="danger">{outcome}</Banner>
      </Sheet>
    );
  }
  const { added, already_there, problems, more_problems } = outcome;
  return (
    <Sheet title="Imported" onClose={onClose}>
      <Banner tone={problems.length ? "warn" : "ok"}>
        {added} added{already_there ? `, ${already_there} already there` : ""}.
      </Banner>
      {problems.map(({ line, message }) => (
        <p key={`${line}${message}`}>
          Line {line}. {message}
        </p>
      ))}
      {more_problems > 0 && <p>And {more_problems} more.</p>}
      <Button wide onClick={onClose}>
        Done
      </Button>
    </Sheet>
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
      <List>
        <Row
          icon={FileUp}
          title="Import a CSV export"
          detail="From your browser or password manager"
          onClick={() => input.current?.click()}
        />
      </List>
      {outcome && <Outcome outcome={outcome} onClose={() => setOutcome(undefined)} />}
    </Section>
  );
}

function Overview() {
  const entries = useResource(() => api.get<VaultEntryView[]>("/api/v1/vault/entries"));
  const requests = useResource(() => api.get<VaultRequest[]>("/api/v1/vault/requests"));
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

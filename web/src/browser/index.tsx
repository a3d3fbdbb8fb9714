/** The browser screens: leases and profiles, and one lease's live picture. */
import { Globe, UserRound, X } from "lucide";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { navigate, placeOf, type ScreenProps } from "../core/router";
import type { BrowserOverview, LeaseView } from "../core/shapes.generated";
import { Badge, EmptyState, Field, IconButton, List, Loaded, Row, Screen, Section } from "../ui";
import { AddRow, afterWarning, RemoveButton } from "../ui/editing";
import { Viewer } from "./viewer";
import "./browser.css";

function LeaseRow({ lease }: { lease: LeaseView }) {
  const saving = lease.mode === "write" ? "Its logins are saved." : "It saves nothing.";
  const close = () =>
    afterWarning(`Close ${lease.profile}?`, `An agent that is using it has to start again. ${saving}`, "Close", () =>
      api.delete(`/api/v1/browser/leases/${lease.id}`),
    );
  const badge = lease.taken_over ? <Badge tone="accent">Yours</Badge> : <Badge tone="warn">Needs you</Badge>;
  return (
    <Row
      icon={Globe}
      title={lease.profile}
      detail={
        lease.plea || `${lease.mode === "read" ? "Saves nothing · " : ""}Ends ${formatRelative(lease.expires_at)}`
      }
      value={lease.taken_over || lease.plea ? badge : undefined}
      to={placeOf("browser", lease.id)}
      actions={<IconButton icon={X} label={`Close ${lease.profile}`} onClick={close} />}
    />
  );
}

function Lists({ leases, profiles }: BrowserOverview) {
  const open = async (profile: string) => {
    const held = leases.find((lease) => lease.profile === profile && lease.mode === "write");
    const { id } = held ?? (await api.post<LeaseView>("/api/v1/browser/leases", { profile }));
    navigate(placeOf("browser", id));
  };
  return (
    <>
      {leases.length ? (
        <Section title="Open now">
          <List>
            {leases.map((lease) => (
              <LeaseRow key={lease.id} lease={lease} />
            ))}
          </List>
        </Section>
      ) : (
        <EmptyState icon={Globe} title="No browser is open">
          When your agent opens one, you can watch it here and take over.
        </EmptyState>
      )}
      <Section title="Profiles" note="A profile keeps its logins. Open one to sign in to a site for your agent.">
        <List>
          {profiles.map(({ name, saved_at }) => (
            <Row
              key={name}
              icon={UserRound}
              title={name}
              detail={saved_at ? `Saved ${formatRelative(saved_at)}` : "Nothing saved yet"}
              onClick={() => open(name)}
              actions={
                <RemoveButton
                  name={name}
                  warning="Its cookies are deleted, which signs it out of every site."
                  onRemove={() => api.delete(`/api/v1/browser/profiles/${encodeURIComponent(name)}`)}
                />
              }
            />
          ))}
          <AddRow
            heading="New profile"
            submit="Open"
            initial={{ name: profiles.length ? "" : "default" }}
            onSubmit={({ name }) => open(name.trim().toLowerCase())}
          >
            {(bind) => <Field label="Name" placeholder="shopping" {...bind("name")} verbatim required autofocus />}
          </AddRow>
        </List>
      </Section>
    </>
  );
}

function Home() {
  const overview = useResource(() => api.get<BrowserOverview>("/api/v1/browser"));
  return (
    <Screen title="Browser">
      <Loaded resource={overview}>
        {(data) =>
          data.unavailable ? (
            <EmptyState icon={Globe} title="This server has no browser">
              {data.unavailable}
            </EmptyState>
          ) : (
            <Lists {...data} />
          )
        }
      </Loaded>
    </Screen>
  );
}

export default function BrowserScreen({ path: [id] }: ScreenProps) {
  return id ? <Viewer key={id} id={id} /> : <Home />;
}

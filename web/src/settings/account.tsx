/** Who is signed in, their time zone, this device's theme, and signing out. */
import { Clock, LogOut, UserRound } from "lucide";
import { outbox } from "../chat/outbox";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import { session, signOut } from "../core/session";
import type { UserView } from "../core/shapes.generated";
import { themeChoice } from "../core/theme";
import { Badge, List, Loaded, Row, Section, Select } from "../ui";
import { afterWarning, EditRow } from "../ui/editing";
import { Segments } from "../ui/segments";

/** This device's zone comes first. */
function zones(current: string): [string, string][] {
  const names = new Set([
    Intl.DateTimeFormat().resolvedOptions().timeZone,
    current,
    "UTC",
    ...Intl.supportedValuesOf("timeZone"),
  ]);
  return [...names].map((name) => [name, name.replaceAll("_", " ")]);
}

function leave(): Promise<void> {
  const lost = outbox.value.length ? "Its drafts and unsent messages are" : "Its drafts are";
  const warning = `${lost} erased, and it needs a new pairing code. Your machine and conversations stay.`;
  return afterWarning("Sign out of this device?", warning, "Sign out", async () => {
    await api.delete(`/api/v1/devices/${session.value?.device.id}`);
    signOut();
  });
}

export function Account() {
  const me = useResource(() => api.get<UserView>("/api/v1/me"));
  return (
    <>
      <Loaded resource={me}>
        {({ name, admin, time_zone }) => (
          <List>
            <Row icon={UserRound} title={name} value={admin ? <Badge>Admin</Badge> : undefined} />
            <EditRow
              icon={Clock}
              title="Time zone"
              value={time_zone?.replaceAll("_", " ") ?? "UTC"}
              heading="Time zone"
              initial={{ time_zone: time_zone ?? "UTC" }}
              onSubmit={(change) => api.patch("/api/v1/me", change).then(me.reload)}
            >
              {(bind) => (
                <Select
                  label="Zone"
                  hint="Schedules run by this clock."
                  options={zones(time_zone ?? "UTC")}
                  {...bind("time_zone")}
                />
              )}
            </EditRow>
          </List>
        )}
      </Loaded>
      <Section title="Theme on this device">
        <Segments
          label="Theme"
          value={themeChoice.value}
          onValue={(theme) => {
            themeChoice.value = theme;
          }}
          options={[
            ["system", "Automatic"],
            ["light", "Light"],
            ["dark", "Dark"],
          ]}
        />
      </Section>
      <List>
        <Row icon={LogOut} title="Sign out" danger onClick={leave} />
      </List>
    </>
  );
}

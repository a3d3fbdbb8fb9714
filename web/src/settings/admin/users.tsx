/** An admin's list of users, and inviting the next one. */
import { UserRound } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../../core/api";
import { machines } from "../../core/machines";
import { useResource } from "../../core/resource";
import { placeOf, type ScreenProps } from "../../core/router";
import type { PairingCode, UsageReport, UserView } from "../../core/shapes.generated";
import { Badge, Banner, Field, List, Loaded, Row, Section, Select } from "../../ui";
import { AddRow } from "../../ui/editing";
import { PairingSheet } from "../pairing-code";
import { describeSpending } from "../usage";
import { UserPage } from "./user";

async function load() {
  const [users, usage] = await Promise.all([
    api.get<UserView[]>("/api/v1/admin/users"),
    api.get<UsageReport[]>("/api/v1/admin/usage"),
  ]);
  return users.map((user) => ({ user, usage: usage.find(({ user_id }) => user_id === user.id) }));
}

function mark({ suspended, admin }: UserView) {
  if (suspended) return <Badge tone="danger">Suspended</Badge>;
  return admin ? <Badge>Admin</Badge> : undefined;
}

export function Users({ path: [id] }: ScreenProps) {
  const users = useResource(load);
  const [invitation, setInvitation] = useState<{ name: string; code: PairingCode }>();
  const invite = async ({ id, name }: UserView) =>
    setInvitation({ name, code: await api.post(`/api/v1/admin/users/${id}/invitations`) });
  const add = async ({ name, role }: { name: string; role: string }) => {
    const user = await api.post<UserView>("/api/v1/admin/users", { name: name.trim(), admin: role === "admin" });
    await Promise.all([invite(user), users.reload()]);
  };
  const sandboxed = machines.value[0]?.abilities.isolated === false;
  return (
    <Loaded resource={users}>
      {(all) => {
        const shown = all.find(({ user }) => user.id === id);
        return (
          <>
            {shown ? (
              <UserPage {...shown} onInvite={() => invite(shown.user)} onChanged={users.reload} />
            ) : (
              <Section note="Each user has a machine of their own. Tokens are this month’s, on the server’s key.">
                <List>
                  {all.map(({ user, usage }) => (
                    <Row
                      key={user.id}
                      icon={UserRound}
                      title={user.name}
                      detail={usage && describeSpending(usage)}
                      value={mark(user)}
                      to={placeOf("settings", "users", user.id)}
                    />
                  ))}
                  <AddRow heading="Invite a user" submit="Invite" initial={{ name: "", role: "user" }} onSubmit={add}>
                    {(bind) => (
                      <>
                        {sandboxed && (
                          <Banner tone="warn">Machines share the host’s kernel. Invite only people you trust.</Banner>
                        )}
                        <Field label="Name" {...bind("name")} verbatim required autofocus />
                        <Select
                          label="Role"
                          {...bind("role")}
                          options={[
                            ["user", "User"],
                            ["admin", "Admin"],
                          ]}
                        />
                      </>
                    )}
                  </AddRow>
                </List>
              </Section>
            )}
            {invitation && (
              <PairingSheet
                title={`Invitation for ${invitation.name}`}
                code={invitation.code}
                onClose={() => setInvitation(undefined)}
              />
            )}
          </>
        );
      }}
    </Loaded>
  );
}

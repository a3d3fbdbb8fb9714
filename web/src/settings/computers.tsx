/** Computers of the user's own that dial in, and their tokens. */
import { KeyRound, Laptop } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { machines } from "../core/machines";
import type { Invitation, MachineView } from "../core/shapes.generated";
import { Banner, Field, IconButton, List, Row, Section, Select, Sheet } from "../ui";
import { AddRow, afterWarning, Copyable, RemoveButton } from "../ui/editing";

function InvitationSheet({ invitation, onClose }: { invitation: Invitation; onClose(): void }) {
  const { machine, command, expires_at } = invitation;
  const connected = machines.value.some(({ id, state }) => id === machine.id && state === "awake");
  return (
    <Sheet title={`Connect ${machine.name}`} onClose={onClose}>
      <p>
        {machine.driver === "ws-term"
          ? "Run this on that computer, in ws-term’s folder."
          : "Install roost on that computer, and run this there."}
      </p>
      <Copyable text={command} label="Copy the command" />
      <p class="muted small">
        It holds the machine’s token, which shows only now.{expires_at && ` It expires ${formatRelative(expires_at)}.`}
      </p>
      <Banner tone={connected ? "ok" : "plain"}>{connected ? "Connected." : "Waiting for it to dial in."}</Banner>
    </Sheet>
  );
}

export function Computers() {
  const [invitation, setInvitation] = useState<Invitation>();
  const renew = ({ id, name }: MachineView) =>
    afterWarning(
      `Replace the token of ${name}?`,
      "It is disconnected until you give it the new token.",
      "Replace",
      () => api.post<Invitation>(`/api/v1/machines/${id}/token`).then(setInvitation),
    );
  return (
    <Section note="A laptop or server of yours can dial in to roost, with no open port. To use one, tap the status at the top of any screen.">
      <List>
        {machines.value
          .filter(({ hosted }) => !hosted)
          .map((machine) => (
            <Row
              key={machine.id}
              icon={Laptop}
              title={machine.name}
              detail={machine.state === "awake" ? "Connected" : "Not connected"}
              actions={
                <>
                  <IconButton
                    icon={KeyRound}
                    label={`Replace the token of ${machine.name}`}
                    onClick={() => renew(machine)}
                  />
                  <RemoveButton
                    name={machine.name}
                    warning="It is disconnected, and its token stops working. Its files are not touched."
                    onRemove={() => api.delete(`/api/v1/machines/${machine.id}`)}
                  />
                </>
              }
            />
          ))}
        <AddRow
          heading="Add a machine"
          initial={{ name: "", kind: "dial-out" }}
          onSubmit={({ name, kind }) =>
            api.post<Invitation>("/api/v1/machines", { name: name.trim(), kind }).then(setInvitation)
          }
        >
          {(bind) => (
            <>
              <Field label="Name" placeholder="laptop" maxLength={64} {...bind("name")} verbatim required autofocus />
              <Select
                label="It will run"
                {...bind("kind")}
                options={[
                  ["dial-out", "roost connect"],
                  ["ws-term", "A ws-term agent (terminal only)"],
                ]}
              />
            </>
          )}
        </AddRow>
      </List>
      {invitation && <InvitationSheet invitation={invitation} onClose={() => setInvitation(undefined)} />}
    </Section>
  );
}

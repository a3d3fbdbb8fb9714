/** How to connect an editor or ssh, and the public keys that may log in. */
import { KeySquare } from "lucide";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { machine, machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import type { SshStatus } from "../core/shapes.generated";
import { Banner, Field, List, Loaded, Row, Section, TextArea } from "../ui";
import { AddRow, Copyable, RemoveButton } from "../ui/editing";

function Editors() {
  const id = machineParam.value;
  const name = /^[a-z0-9][a-z0-9._-]*$/.test(machine.value?.name ?? "") ? machine.value?.name : id;
  const host = id ? `roost-${name}` : "roost";
  return (
    <>
      <Section
        title="1. Pair your computer"
        note="Install roost there. It asks for a code, which you make under Devices."
      >
        <Copyable text={`roost login ${location.origin}`} label="Copy the command to pair" />
      </Section>
      <Section title="2. Add the host" note="It needs no key and no other port. Revoking that device ends its access.">
        <Copyable
          text={`roost ssh-config${id ? ` --machine ${name}` : ""} --install`}
          label="Copy the command to add the host"
        />
      </Section>
      <Section
        title="3. Open your editor"
        note={`In VS Code, Zed or a JetBrains IDE, connect to the SSH host ${host}.`}
      >
        <Copyable text={`ssh ${host}`} label="Copy the command to connect" />
      </Section>
    </>
  );
}

export function Ssh() {
  const ssh = useResource(
    () => api.get<SshStatus>("/api/v1/ssh", { machine: machineParam.value }),
    [machineParam.value],
  );
  return (
    <Loaded resource={ssh}>
      {({ command, host_fingerprint, keys }) => (
        <>
          <Editors />
          {command ? (
            <Section
              title="Connect with a key"
              note={
                <>
                  The server’s key is <span class="mono">{host_fingerprint}</span>
                </>
              }
            >
              <Copyable text={command} label="Copy the command" />
            </Section>
          ) : (
            <Banner>
              This server has no SSH port, so keys are not used. An admin opens one with the setting ssh_listen.
            </Banner>
          )}
          <Section title="Keys">
            <List>
              {keys.map(({ id, name, fingerprint, last_used }) => (
                <Row
                  key={id}
                  icon={KeySquare}
                  title={name}
                  detail={
                    <>
                      {fingerprint}
                      <br />
                      {last_used ? `Used ${formatRelative(last_used)}` : "Never used"}
                    </>
                  }
                  actions={
                    <RemoveButton
                      name={name}
                      warning="It can no longer log in."
                      onRemove={() => api.delete(`/api/v1/ssh/keys/${id}`).then(ssh.reload)}
                    />
                  }
                />
              ))}
              <AddRow
                heading="Add a key"
                initial={{ public_key: "", name: "" }}
                onSubmit={(key) => api.post("/api/v1/ssh/keys", key).then(ssh.reload)}
              >
                {(bind) => (
                  <>
                    <TextArea
                      label="Public key"
                      placeholder="ssh-ed25519 AAAA…"
                      hint="The contents of a file such as ~/.ssh/id_ed25519.pub."
                      {...bind("public_key")}
                      verbatim
                      required
                      autofocus
                    />
                    <Field label="Name" placeholder="The key’s own comment" maxLength={100} {...bind("name")} />
                  </>
                )}
              </AddRow>
            </List>
          </Section>
        </>
      )}
    </Loaded>
  );
}

/** What the machine may reach, and the log of what it did reach. */
import { Server, UserRound } from "lucide";
import { api } from "../core/api";
import { formatBytes, formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import { placeOf } from "../core/router";
import { session } from "../core/session";
import type { LogEntryView, PoliciesView } from "../core/shapes.generated";
import { Badge, Button, List, Loaded, Row, Section, toast } from "../ui";
import { Paged } from "./paged";
import { describePolicy, PolicyRow } from "./policy";

const POLICY = "/api/v1/egress/policy";
const HTTPS_PORT = 443;

async function allow(allowance: string) {
  await api.patch(POLICY, { allow: { add: [allowance] } });
  toast(`Your machine may now reach ${allowance}.`);
}

function logRow(entry: LogEntryView) {
  const { id, at, host, port, outcome, reason, method, path, status, secret, allowance } = entry;
  const passed = outcome === "tunnelled" || outcome === "inspected";
  const facts = [
    [formatMoment(at), passed && `${formatBytes(entry.sent_bytes)} out, ${formatBytes(entry.received_bytes)} in`]
      .filter(Boolean)
      .join(" · "),
    [method, path, status, secret && `with ${secret}`].filter(Boolean).join(" "),
    reason,
  ];
  const mark = outcome === "refused" ? <Badge tone="danger">Refused</Badge> : <Badge tone="warn">Failed</Badge>;
  return (
    <Row
      key={id}
      title={<span class="plain">{`${host || "No host name"}${port === HTTPS_PORT ? "" : `:${port}`}`}</span>}
      detail={<span class="plain">{facts.filter(Boolean).join("\n")}</span>}
      value={passed || allowance ? undefined : mark}
      actions={
        allowance && (
          <Button careful aria-label={`Allow ${allowance}`} onClick={() => allow(allowance)}>
            Allow
          </Button>
        )
      }
    />
  );
}

export function Network() {
  const policies = useResource(() => api.get<PoliciesView>(POLICY));
  const me = session.value?.user;
  return (
    <Loaded resource={policies}>
      {({ server, user, replaced, https_only }) => (
        <>
          <Section
            title="Policy"
            note={`A host must pass both, and private addresses never do. ${
              https_only
                ? "Only port 443 leaves this server’s machines."
                : "Ports other than 80 and 443 need your word."
            }`}
          >
            <List>
              <PolicyRow icon={UserRound} title="Your policy" policy={user} url={POLICY} onSaved={policies.reload} />
              <Row
                icon={Server}
                title="The server’s policy"
                detail={describePolicy(server)}
                to={me?.admin ? placeOf("settings", ...(replaced ? ["users", me.id] : ["limits"])) : undefined}
              />
            </List>
          </Section>
          <Section title="Egress log">
            <Paged
              url="/api/v1/egress/log"
              empty={<p class="card muted small">Your machine has not reached any host yet.</p>}
            >
              {logRow}
            </Paged>
          </Section>
        </>
      )}
    </Loaded>
  );
}

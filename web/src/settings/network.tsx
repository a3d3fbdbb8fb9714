/** What the machine may reach, and the log of what it did reach. */
import { Server, UserRound } from "lucide";
import { api } from "../core/api";
import { formatBytes, formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import { placeOf } from "../core/router";
import { session } from "../core/session";
import type { LogEntry, PoliciesView } from "../core/shapes.generated";
import { Badge, List, Loaded, Row, Section } from "../ui";
import { Paged } from "./paged";
import { describePolicy, PolicyRow } from "./policy";

function logRow(entry: LogEntry) {
  const { id, at, host, outcome, reason, method, path, status, secret } = entry;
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
      title={host || "No host name"}
      detail={<span class="plain">{facts.filter(Boolean).join("\n")}</span>}
      value={passed ? undefined : mark}
    />
  );
}

export function Network() {
  const policies = useResource(() => api.get<PoliciesView>("/api/v1/egress/policy"));
  const me = session.value?.user;
  return (
    <Loaded resource={policies}>
      {({ server, user, replaced }) => (
        <>
          <Section
            title="Policy"
            note="A host must pass both. Only HTTPS leaves the machine, and never to a private address."
          >
            <List>
              <PolicyRow
                icon={UserRound}
                title="Your policy"
                policy={user}
                url="/api/v1/egress/policy"
                onSaved={policies.reload}
              />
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

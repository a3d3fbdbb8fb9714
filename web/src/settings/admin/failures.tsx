/** What has gone wrong in one user's turns, for an admin. */
import { api } from "../../core/api";
import { count, formatRelative } from "../../core/format";
import { useResource } from "../../core/resource";
import type { Failures } from "../../core/shapes.generated";
import { List, Loaded, Row, Section } from "../../ui";

export function UserFailures({ userId }: { userId: string }) {
  const failures = useResource(() => api.get<Failures[]>("/api/v1/admin/failures", { user: userId }), [userId]);
  return (
    <Section title="Failures of their agent">
      <Loaded resource={failures}>
        {(all) => (
          <List>
            {all.map((each) => (
              <Row
                key={each.cause}
                title={each.description}
                detail={`${count(each.count, "time")}, last ${formatRelative(each.last_at)}`}
              />
            ))}
            {!all.length && <Row title="Nothing has failed" />}
          </List>
        )}
      </Loaded>
    </Section>
  );
}

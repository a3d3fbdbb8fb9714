/** Fields of model requests that this server does not know, for an admin to pass on the shared key. */
import { api } from "../../core/api";
import { formatRelative } from "../../core/format";
import { useResource } from "../../core/resource";
import type { RequestField } from "../../core/shapes.generated";
import { List, Row, Section } from "../../ui";
import { afterWarning, RemoveButton } from "../../ui/editing";

const PATH = "/api/v1/admin/model-fields";
const RISK =
  "roost cannot check what this field does. If it keeps anything at the provider or fetches addresses, users of the " +
  "server’s key could read each other’s data, get past the network policy, or spend more than is counted.";

export function RequestFields() {
  const { data } = useResource(() => api.get<RequestField[]>(PATH));
  if (!data?.length) return null;
  const pass = (name: string) => afterWarning(`Pass ${name}?`, RISK, "Pass it", () => api.put(`${PATH}/${name}`, {}));
  return (
    <Section
      title="Unknown request fields"
      note="A program such as Claude Code sent these on the server’s key. Its requests fail until you pass them, or upgrade roost."
    >
      <List>
        {data.map(({ name, passed, refused_at }) => (
          <Row
            key={name}
            title={name}
            detail={passed ? "Passed for everyone" : refused_at && `Refused ${formatRelative(refused_at)}`}
            value={passed ? undefined : "Pass"}
            onClick={passed ? undefined : () => pass(name)}
            actions={
              passed && (
                <RemoveButton
                  name={name}
                  verb="Refuse"
                  warning="Requests with this field fail again on the server’s key."
                  onRemove={() => api.delete(`${PATH}/${name}`)}
                />
              )
            }
          />
        ))}
      </List>
    </Section>
  );
}

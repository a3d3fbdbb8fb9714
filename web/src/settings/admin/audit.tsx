/** Who changed what on this server. */
import { ScrollText } from "lucide";
import { formatMoment } from "../../core/format";
import type { AuditView } from "../../core/shapes.generated";
import { EmptyState, Row } from "../../ui";
import { Paged } from "../paged";

export function Audit() {
  const empty = (
    <EmptyState icon={ScrollText} title="Nothing yet">
      Pairings, and changes to users, keys and machines, are recorded here.
    </EmptyState>
  );
  return (
    <Paged<AuditView> url="/api/v1/admin/audit" empty={empty}>
      {({ id, at, actor, action, detail, address }) => (
        <Row
          key={id}
          title={
            <>
              {actor} <code>{action}</code>
            </>
          }
          detail={
            <>
              {detail && (
                <span class="plain">
                  {detail}
                  <br />
                </span>
              )}
              {[formatMoment(at), address].filter(Boolean).join(" · ")}
            </>
          }
        />
      )}
    </Paged>
  );
}

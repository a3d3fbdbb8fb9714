/** Where a link for signed-in users leads: says whose preview it is, and opens it. */
import { Users } from "lucide";
import { api } from "../core/api";
import { formatMoment } from "../core/format";
import { useResource } from "../core/resource";
import type { PreviewVisit } from "../core/shapes.generated";
import { Button, EmptyState, Loaded, Screen } from "../ui";
import { openLink } from "./open";

export function VisitScreen({ token }: { token: string }) {
  const ask = () => api.post<PreviewVisit>("/api/v1/preview-visits", { token });
  const visit = useResource(ask, [token], { live: false });
  // The way in that came with the description lasts only a minute.
  const open = () => ask().then(({ url, port }) => openLink(url, port));
  const action = (
    <Button kind="primary" onClick={open}>
      Open it
    </Button>
  );
  return (
    <Screen title="Shared preview" back="/previews">
      <Loaded resource={visit}>
        {({ owner, port, expires_at, shares_cookies }) => (
          <EmptyState icon={Users} title={`${owner} shares port ${port}`} action={action}>
            It runs in their machine, and the link works until {formatMoment(expires_at)}.
            {shares_cookies && " On this server, its scripts can read the cookies that your own previews' scripts can."}
          </EmptyState>
        )}
      </Loaded>
    </Screen>
  );
}

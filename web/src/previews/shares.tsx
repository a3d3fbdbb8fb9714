/** Makes, shows, lists and revokes the links that let others into a port. */
import { Globe, Users } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatMoment, formatRelative } from "../core/format";
import { machines } from "../core/machines";
import type { PreviewShareView } from "../core/shapes.generated";
import { Banner, Button, CopyButton, Field, Form, List, Prose, Row, Section, Select, Sheet, SwitchRow } from "../ui";
import { QrCode } from "../ui/qr";

export const SHARES = "/api/v1/preview-shares";

const LIFETIMES: [seconds: string, label: string][] = [
  ["3600", "1 hour"],
  ["86400", "1 day"],
  ["604800", "1 week"],
  ["2592000", "30 days"],
  ["7776000", "90 days"],
];

function audience(share: PreviewShareView): string {
  return share.public ? "anyone with the link" : "signed-in users";
}

interface NewLinkProps {
  machine: string | undefined;
  /** What the field starts with. */
  port: string;
  mayBePublic: boolean;
  onMade(share: PreviewShareView): void;
  onClose(): void;
}

export function NewLinkSheet({ machine, port: given, mayBePublic, onMade, onClose }: NewLinkProps) {
  const [port, setPort] = useState(given);
  const [isPublic, setPublic] = useState(false);
  const [lifetime, setLifetime] = useState("604800");
  const create = async () => {
    const body = { port: Number(port), public: isPublic, expires_in_seconds: Number(lifetime) };
    onMade(await api.post<PreviewShareView>(SHARES, body, { machine }));
  };
  return (
    <Sheet title={given ? `Share port ${given}` : "Share a port"} onClose={onClose}>
      <Form submit="Create link" onSubmit={create}>
        {!given && <Field label="Port" type="number" min={1} max={65_535} required value={port} onValue={setPort} />}
        <Select label="Expires after" value={lifetime} onValue={setLifetime} options={LIFETIMES} />
        {mayBePublic ? (
          <List>
            <SwitchRow
              title="Anyone with the link"
              detail="For webhooks too. Otherwise a visitor must be signed in to this server."
              checked={isPublic}
              onChange={setPublic}
            />
          </List>
        ) : (
          <p class="muted">A visitor must be signed in to this server.</p>
        )}
        <p class="muted">
          Visitors can do whatever the program on this port lets them do, and a visit wakes the machine.
        </p>
      </Form>
    </Sheet>
  );
}

export function LinkSheet({ share, onClose }: { share: PreviewShareView; onClose(): void }) {
  return (
    <Sheet title={`Link to port ${share.port}`} onClose={onClose}>
      {share.warning && (
        <Banner tone="warn">
          <Prose text={share.warning} />
        </Banner>
      )}
      <QrCode text={share.url} label="The link as a QR code" />
      <List>
        <Row
          title={<span class="mono small">{share.url}</span>}
          detail={`For ${audience(share)}, until ${formatMoment(share.expires_at)}`}
          actions={<CopyButton text={share.url} label="Copy link" />}
        />
      </List>
      {share.public && <p class="muted">For a webhook, add its path to the link.</p>}
    </Sheet>
  );
}

export function Links({ shares, onShow }: { shares: PreviewShareView[]; onShow(share: PreviewShareView): void }) {
  return (
    <Section title="Shared links">
      <List>
        {shares.map((share) => (
          <Row
            key={share.id}
            icon={share.public ? Globe : Users}
            title={`${share.port}, ${share.public ? "public" : "signed-in users"}`}
            detail={`Expires ${formatRelative(share.expires_at)}${machines.value.length > 1 ? `, on ${share.machine_name}` : ""}`}
            onClick={() => onShow(share)}
            actions={
              <>
                <CopyButton text={share.url} label={`Copy the link to ${share.port}`} />
                <Button kind="quiet" careful onClick={() => api.delete(`${SHARES}/${share.id}`)}>
                  Revoke
                </Button>
              </>
            }
          />
        ))}
      </List>
    </Section>
  );
}

/** Makes, lists and revokes the links that let others watch a terminal. */
import { Eye, Keyboard } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../../core/api";
import { formatRelative } from "../../core/format";
import { machineParam } from "../../core/machines";
import { useResource } from "../../core/resource";
import type { ShareLink, ShareView } from "../../core/shapes.generated";
import { Banner, Button, CopyButton, Form, List, Loaded, Row, Section, Select, Sheet, SwitchRow } from "../../ui";
import { QrCode } from "../../ui/qr";

const LIFETIMES: [seconds: string, label: string][] = [
  ["900", "15 minutes"],
  ["3600", "1 hour"],
  ["86400", "1 day"],
  ["604800", "1 week"],
];

export default function SharesSheet({ name, onClose }: { name: string; onClose(): void }) {
  const shares = useResource(() => api.get<ShareView[]>("/api/v1/terminal-shares"));
  const [writable, setWritable] = useState(false);
  const [lifetime, setLifetime] = useState("3600");
  const [made, setMade] = useState<ShareLink | null>(null);
  const create = async () => {
    const body = { writable, expires_in_seconds: Number(lifetime) };
    setMade(await api.post<ShareLink>(`/api/v1/terminals/${name}/shares`, body, { machine: machineParam.value }));
    await shares.reload();
  };
  const revoke = async ({ id }: ShareView) => {
    await api.delete(`/api/v1/terminal-shares/${id}`);
    if (made?.id === id) setMade(null);
    await shares.reload();
  };
  return (
    <Sheet title={`Share ${name}`} onClose={onClose}>
      {made?.url ? (
        <>
          <QrCode text={made.url} label="The link as a QR code" />
          <List>
            <Row
              title={<span class="mono small">{made.url}</span>}
              detail="Copy it now. It is shown only once."
              actions={<CopyButton text={made.url} label="Copy link" />}
            />
          </List>
        </>
      ) : (
        <Form submit="Create link" onSubmit={create}>
          <p class="muted">Anyone with the link can watch this terminal and read its history.</p>
          <Select label="Expires after" value={lifetime} onValue={setLifetime} options={LIFETIMES} />
          <List>
            <SwitchRow title="Let them type" checked={writable} onChange={setWritable} />
          </List>
          {writable && <Banner tone="warn">Whoever types here can do anything that you can in this machine.</Banner>}
        </Form>
      )}
      <Loaded resource={shares}>
        {(all) =>
          all.length > 0 && (
            <Section title="Active links">
              <List>
                {all.map((share) => (
                  <Row
                    key={share.id}
                    icon={share.writable ? Keyboard : Eye}
                    title={`${share.terminal}, ${share.writable ? "can type" : "view only"}`}
                    detail={`Expires ${formatRelative(share.expires_at)}`}
                    actions={
                      <Button kind="quiet" careful onClick={() => revoke(share)}>
                        Revoke
                      </Button>
                    }
                  />
                ))}
              </List>
            </Section>
          )
        }
      </Loaded>
    </Sheet>
  );
}

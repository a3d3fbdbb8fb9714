/** The user's paired devices, and a code for the next one. */
import { Monitor, QrCode, Smartphone, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import type { DeviceView, PairingCode } from "../core/shapes.generated";
import { askText, Badge, Button, Form, IconButton, List, Loaded, Row, Section, Sheet, SwitchRow } from "../ui";
import { PairingSheet } from "./pairing-code";

const DEVICES = "/api/v1/devices";

function RevokeSheet({ device, onClose }: { device: DeviceView; onClose(): void }) {
  const [keep, setKeep] = useState(false);
  const grants = useResource(() => api.get<string[]>(`${DEVICES}/${device.id}/grants`), [device.id]);
  const revoke = () => api.delete(`${DEVICES}/${device.id}`, { keep }).then(onClose);
  return (
    <Sheet title={`Revoke ${device.name}?`} onClose={onClose}>
      <Loaded resource={grants}>
        {(made) => (
          <Form submit="Revoke" danger onSubmit={revoke}>
            <p class="muted">It is signed out at once, and needs a new code to pair again.</p>
            {made.length > 0 && (
              <Section title={keep ? "What it made goes on working" : "What it made ends with it"}>
                <List>
                  {made.map((description, index) => (
                    <Row key={index} title={description} />
                  ))}
                  <SwitchRow title="Keep these" detail="Only if it was not lost" checked={keep} onChange={setKeep} />
                </List>
              </Section>
            )}
          </Form>
        )}
      </Loaded>
    </Sheet>
  );
}

function rename({ id, name }: DeviceView) {
  const apply = (name: string) => api.patch(`${DEVICES}/${id}`, { name });
  return askText({ title: "Rename this device", label: "Name", action: "Rename", initial: name, apply });
}

function DeviceRow({ device, onRevoke }: { device: DeviceView; onRevoke(): void }) {
  const { name, created_at, last_seen_at, current } = device;
  return (
    <Row
      icon={/android|phone|ipad|ios/i.test(name) ? Smartphone : Monitor}
      title={name}
      detail={current ? `Paired ${formatRelative(created_at)}` : `Last seen ${formatRelative(last_seen_at)}`}
      value={current ? <Badge tone="accent">This device</Badge> : undefined}
      onClick={() => void rename(device)}
      actions={!current && <IconButton icon={Trash2} label={`Revoke ${name}`} onClick={onRevoke} />}
    />
  );
}

export function Devices() {
  const [code, setCode] = useState<PairingCode>();
  const [revoking, setRevoking] = useState<DeviceView>();
  const devices = useResource(() => api.get<DeviceView[]>(DEVICES));
  return (
    <Loaded resource={devices}>
      {(all) => (
        <>
          <Section note="Tap a device to rename it. Revoke one that you have lost: it is cut off at once.">
            <List>
              {all
                .toSorted(
                  (one, other) => Number(other.current) - Number(one.current) || other.last_seen_at - one.last_seen_at,
                )
                .map((device) => (
                  <DeviceRow key={device.id} device={device} onRevoke={() => setRevoking(device)} />
                ))}
            </List>
          </Section>
          <Button
            kind="primary"
            icon={QrCode}
            onClick={() => api.post<PairingCode>("/api/v1/pairing-codes").then(setCode)}
          >
            Pair another device
          </Button>
          {code && <PairingSheet title="Pair another device" code={code} onClose={() => setCode(undefined)} />}
          {revoking && <RevokeSheet device={revoking} onClose={() => setRevoking(undefined)} />}
        </>
      )}
    </Loaded>
  );
}

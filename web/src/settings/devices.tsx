/** The user's paired devices, and a code for the next one. */
import { Monitor, QrCode, Smartphone } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { Badge, Button, List, Loaded, Row, Section } from "../ui";
import { type PairingCode, PairingSheet } from "./pairing-code";
import { RemoveButton } from "./parts";

interface Device {
  id: string;
  name: string;
  created_at: number;
  last_seen_at: number;
  current: boolean;
}

export function Devices() {
  const [code, setCode] = useState<PairingCode>();
  const devices = useResource(() => api.get<Device[]>("/api/v1/devices"));
  const close = () => {
    setCode(undefined);
    void devices.reload();
  };
  return (
    <Loaded resource={devices}>
      {(all) => (
        <>
          <Section note="Revoke a device that you have lost. It is cut off at once.">
            <List>
              {all
                .toSorted(
                  (one, other) => Number(other.current) - Number(one.current) || other.last_seen_at - one.last_seen_at,
                )
                .map(({ id, name, created_at, last_seen_at, current }) => (
                  <Row
                    key={id}
                    icon={/android|phone|ipad|ios/i.test(name) ? Smartphone : Monitor}
                    title={name}
                    detail={
                      current ? `Paired ${formatRelative(created_at)}` : `Last seen ${formatRelative(last_seen_at)}`
                    }
                    value={current ? <Badge tone="accent">This device</Badge> : undefined}
                    actions={
                      !current && (
                        <RemoveButton
                          name={name}
                          verb="Revoke"
                          warning="It is signed out at once, and needs a new code to pair again."
                          onRemove={() => api.delete(`/api/v1/devices/${id}`).then(devices.reload)}
                        />
                      )
                    }
                  />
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
          {code && <PairingSheet title="Pair another device" code={code} onClose={close} />}
        </>
      )}
    </Loaded>
  );
}

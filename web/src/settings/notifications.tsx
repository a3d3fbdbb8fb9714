/** Turns this device's notifications on and off, and tests them. */
import { Bell, Send } from "lucide";
import { useState } from "preact/hooks";
import { disablePush, enablePush, fetchPushStatus, pushObstacle } from "../approvals/push";
import { api, messageOf } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import type { PushOutcome, PushStatus } from "../core/shapes.generated";
import { Banner, List, Loaded, Row, Section, SwitchRow } from "../ui";

export function Notifications() {
  const push = useResource(fetchPushStatus);
  const [outcome, setOutcome] = useState<PushOutcome>();
  const attempt = async (work: () => Promise<unknown>) => {
    setOutcome(undefined);
    await work().catch((error) => setOutcome({ delivered: false, problem: messageOf(error) }));
    await push.reload();
  };
  const toggle = (status: PushStatus, on: boolean) => attempt(() => (on ? enablePush(status) : disablePush()));
  const test = () => attempt(() => api.post<PushOutcome>("/api/v1/push/test").then(setOutcome));
  const obstacle = pushObstacle();
  return (
    <Loaded resource={push}>
      {(status) => {
        const problem = outcome?.problem ?? status.problem;
        return (
          <>
            {obstacle && <Banner tone="warn">{obstacle}</Banner>}
            {(!obstacle || status.subscribed) && (
              <Section note="You are told when an agent needs you or finishes, and when a terminal rings, unless you are already looking at it.">
                <List>
                  <SwitchRow
                    icon={Bell}
                    title="Notify this device"
                    checked={status.subscribed}
                    onChange={(on) => toggle(status, on)}
                  />
                  {status.subscribed && (
                    <Row
                      icon={Send}
                      title="Send a test"
                      detail={status.last_delivered && `Last delivered ${formatRelative(status.last_delivered)}`}
                      onClick={test}
                    />
                  )}
                </List>
              </Section>
            )}
            {problem && problem !== obstacle && <Banner tone="danger">{problem}</Banner>}
            {outcome?.delivered && (
              <Banner tone="ok">
                The push service took the test. If nothing shows, check this device’s focus and notification settings.
              </Banner>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

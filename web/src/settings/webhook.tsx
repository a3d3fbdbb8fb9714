/** The address that turns a POST into a message, and its token. */
import { Bot, Webhook as Hook, KeyRound } from "lucide";
import { useState } from "preact/hooks";
import { MODES } from "../chat/options";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import type { Webhook } from "../core/shapes.generated";
import { List, Loaded, Row, Section, SwitchRow } from "../ui";
import { afterWarning, Copyable, EditRow } from "../ui/editing";
import { AgentRow } from "./agent-field";
import { MachineRow } from "./machine-field";
import { ModeField } from "./mode-field";

const URL = "/api/v1/webhook";

export function WebhookSettings() {
  const webhook = useResource(() => api.get<Webhook>(URL));
  const [token, setToken] = useState<string | null>(null);
  const issue = async () => {
    setToken((await api.post<Webhook>(URL)).token);
    await webhook.reload();
  };
  const warning = "Whatever uses the present token is refused from then on.";
  const renew = () => afterWarning("Replace the token?", warning, "Replace", issue);
  const turnOff = () =>
    afterWarning("Turn the webhook off?", warning, "Turn off", () => api.delete(URL).then(webhook.reload));
  return (
    <Loaded resource={webhook}>
      {({ enabled, url, mode, agent, machine_id }) => (
        <>
          <Section note="The body of each POST becomes a message to your agent. Whoever has the token can tell the agent what to do.">
            <List>
              <SwitchRow
                icon={Hook}
                title="Accept messages"
                checked={enabled}
                onChange={(on) => (on ? issue() : turnOff())}
              />
              {enabled && (
                <EditRow
                  icon={MODES[mode].icon}
                  title="Approval mode"
                  value={MODES[mode].label}
                  heading="The webhook’s approval mode"
                  initial={{ mode }}
                  onSubmit={(values) => api.patch(URL, values).then(webhook.reload)}
                >
                  {(bind) => <ModeField {...bind("mode")} />}
                </EditRow>
              )}
              {enabled && (
                <AgentRow
                  icon={Bot}
                  heading="The webhook’s agent"
                  value={agent}
                  onChange={(chosen) => api.patch(URL, { agent: chosen }).then(webhook.reload)}
                />
              )}
              {enabled && (
                <MachineRow
                  heading="The webhook’s machine"
                  value={machine_id ?? ""}
                  onChange={(machine) => api.patch(URL, { machine }).then(webhook.reload)}
                />
              )}
              {enabled && <Row icon={KeyRound} title="Replace the token" onClick={renew} />}
            </List>
          </Section>
          {enabled && token && (
            <Section title="Token" note="Copy it now. It is not shown again.">
              <Copyable text={token} label="Copy the token" />
            </Section>
          )}
          {enabled && (
            <Section title="Try it">
              <Copyable
                text={`curl -H "Authorization: Bearer ${token || "TOKEN"}" -d "The nightly build failed." ${url}`}
                label="Copy the command"
              />
            </Section>
          )}
        </>
      )}
    </Loaded>
  );
}

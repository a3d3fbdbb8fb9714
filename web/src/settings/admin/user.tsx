/** One user, as an admin sees them: access, budget, network policy, and removal. */
import { Ban, Gauge, Globe, QrCode, ShieldUser, Trash2 } from "lucide";
import { api } from "../../core/api";
import { formatRelative } from "../../core/format";
import { useResource } from "../../core/resource";
import { navigate } from "../../core/router";
import { session, type User } from "../../core/session";
import { askText, Field, List, Row, Section, Select, SwitchRow } from "../../ui";
import { EditRow } from "../parts";
import { type Policies, PolicyRow } from "../policy";
import { describeSpending, type UsageReport } from "../usage";

export interface Account extends User {
  suspended: boolean;
  created_at: number;
}

interface UserProps {
  user: Account;
  usage: UsageReport | undefined;
  onInvite(): unknown;
  onChanged(): unknown;
}

function BudgetRow({ url, usage, onChanged }: { url: string; usage: UsageReport; onChanged(): unknown }) {
  const budget = usage.budget_tokens;
  const initial = { kind: budget === null ? "unlimited" : "limited", tokens: String(budget ?? 10_000_000) };
  const save = ({ kind, tokens }: typeof initial) =>
    (kind === "default" ? api.delete(url) : api.put(url, { tokens: kind === "limited" ? Number(tokens) : null })).then(
      onChanged,
    );
  return (
    <EditRow
      icon={Gauge}
      title="Monthly budget"
      detail={`${describeSpending(usage)} spent${budget === null ? " · no limit" : ""}`}
      value="Edit"
      heading="Monthly budget"
      initial={initial}
      onSubmit={save}
    >
      {(bind, { kind }) => (
        <>
          <Select
            label="On the server’s key"
            {...bind("kind")}
            options={[
              ["limited", "A number of tokens"],
              ["unlimited", "No limit"],
              ["default", "The server’s default"],
            ]}
          />
          {kind === "limited" && (
            <Field label="Tokens a month" type="number" min={0} max={1e15} {...bind("tokens")} required />
          )}
        </>
      )}
    </EditRow>
  );
}

export function UserPage({ user, usage, onInvite, onChanged }: UserProps) {
  const { id, name } = user;
  const url = `/api/v1/admin/users/${id}`;
  const policies = useResource(() => api.get<Policies>(`${url}/policy`), [id]);
  const change = (fields: Partial<Account>) => api.patch(url, fields).then(onChanged);
  const other = id !== session.value?.user.id;
  const remove = () =>
    askText({
      title: `Remove ${name}?`,
      label: `Type ${name} to confirm`,
      hint: "Their machine, files, conversations, secrets and memory are erased for good.",
      action: "Remove",
      verbatim: true,
      apply: async (typed) => {
        if (typed !== name) throw new Error("That is not this user’s name.");
        await api.delete(url);
        navigate("/settings/users", { replace: true });
      },
    });
  return (
    <>
      <div class="card summary">
        <div>
          <h2>{name}</h2>
          <p class="muted small">Added {formatRelative(user.created_at)}</p>
        </div>
      </div>
      <List>
        <Row icon={QrCode} title="New invitation" detail="A pairing code that lasts a week" onClick={onInvite} />
        {other && (
          <SwitchRow icon={ShieldUser} title="Admin" checked={user.admin} onChange={(admin) => change({ admin })} />
        )}
        {other && (
          <SwitchRow
            icon={Ban}
            title="Suspended"
            detail="Cuts off their devices, and keeps their files"
            checked={user.suspended}
            onChange={(suspended) => change({ suspended })}
          />
        )}
      </List>
      <Section
        title="Limits"
        note="These replace the server’s defaults for this user. The defaults are the settings budget_tokens and egress_policy."
      >
        <List>
          {usage && <BudgetRow url={`${url}/budget`} usage={usage} onChanged={onChanged} />}
          {policies.data && (
            <PolicyRow
              icon={Globe}
              title="The server’s policy"
              policy={policies.data.server}
              onSave={(policy) => api.put(`${url}/policy`, policy).then(policies.reload)}
              onReset={() => api.delete(`${url}/policy`).then(policies.reload)}
            />
          )}
        </List>
      </Section>
      {other && (
        <List>
          <Row icon={Trash2} title="Remove user" danger onClick={remove} />
        </List>
      )}
    </>
  );
}

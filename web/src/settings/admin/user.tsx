/** One user, as an admin sees them: access, budget, network policy, and removal. */
import { Ban, Globe, QrCode, ShieldUser, Trash2 } from "lucide";
import { api } from "../../core/api";
import { formatRelative } from "../../core/format";
import { useResource } from "../../core/resource";
import { navigate } from "../../core/router";
import { session } from "../../core/session";
import type { PoliciesView, UsageReport, UserView } from "../../core/shapes.generated";
import { askText, List, Row, Section, SwitchRow } from "../../ui";
import { PolicyRow } from "../policy";
import { describeSpending } from "../usage";
import { BudgetRow } from "./budget";
import { UserFailures } from "./failures";

interface UserProps {
  user: UserView;
  usage: UsageReport | undefined;
  onInvite(): unknown;
  onChanged(): unknown;
}

export function UserPage({ user, usage, onInvite, onChanged }: UserProps) {
  const { id, name } = user;
  const url = `/api/v1/admin/users/${id}`;
  const policies = useResource(() => api.get<PoliciesView>(`${url}/policy`), [id]);
  const change = (fields: Partial<UserView>) => api.patch(url, fields).then(onChanged);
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
      <Section title="Limits" note="A change here replaces, for this user, what is set under Policy and budget.">
        <List>
          {usage && (
            <BudgetRow
              title="Monthly budget"
              detail={`${describeSpending(usage)} spent${usage.budget_tokens === null ? " · no limit" : ""}`}
              url={`${url}/budget`}
              tokens={usage.budget_tokens}
              version={usage.version}
              followsDefault={!usage.own_budget}
              onSaved={onChanged}
            />
          )}
          {policies.data && (
            <PolicyRow
              icon={Globe}
              title="The server’s policy"
              policy={policies.data.server}
              url={`${url}/policy`}
              resetVersion={policies.data.version}
              onSaved={policies.reload}
            />
          )}
        </List>
      </Section>
      <UserFailures userId={id} />
      {other && (
        <List>
          <Row icon={Trash2} title="Remove user" danger onClick={remove} />
        </List>
      )}
    </>
  );
}

/** The server's policy and default budget, and the part of each that its operator set. */
import { Globe, Lock } from "lucide";
import { formatTokens } from "../../chat/tokens";
import { api } from "../../core/api";
import { useResource } from "../../core/resource";
import type { DefaultBudget, ServerPolicyView } from "../../core/shapes.generated";
import { List, Loaded, Row, Section } from "../../ui";
import { describePolicy, PolicyRow } from "../policy";
import { BudgetRow } from "./budget";

const POLICY = "/api/v1/admin/policy";
const BUDGET = "/api/v1/admin/budget";

function describeBudget(tokens: number | null): string {
  return tokens === null ? "No limit" : `${formatTokens(tokens)} tokens a month`;
}

export function Limits() {
  const limits = useResource(() => Promise.all([api.get<ServerPolicyView>(POLICY), api.get<DefaultBudget>(BUDGET)]));
  return (
    <Loaded resource={limits}>
      {([{ policy, configured }, { tokens, configured_tokens, version }]) => (
        <>
          <Section note="A change holds at once, for everyone who has no policy or budget of their own under Users.">
            <List>
              <PolicyRow
                icon={Globe}
                title="The server’s policy"
                policy={policy}
                url={POLICY}
                onSaved={limits.reload}
              />
              <BudgetRow
                title="Default budget"
                detail={describeBudget(tokens)}
                url={BUDGET}
                tokens={tokens}
                version={version}
                onSaved={limits.reload}
              />
            </List>
          </Section>
          <Section
            title="Set by the operator"
            note="These always hold. Above, you can add hosts, choose a stricter mode and lower the budget."
          >
            <List>
              <Row icon={Lock} title="Policy" detail={describePolicy(configured)} />
              <Row icon={Lock} title="Budget" detail={describeBudget(configured_tokens)} />
            </List>
          </Section>
        </>
      )}
    </Loaded>
  );
}

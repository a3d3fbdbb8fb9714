/** A month's tokens, by model, against the budget. */
import { ChevronLeft, ChevronRight } from "lucide";
import { useState } from "preact/hooks";
import { formatTokens, TokenCounts } from "../chat/tokens";
import { api } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import type { UsageReport } from "../core/shapes.generated";
import { Banner, IconButton, Loaded, Progress, Section } from "../ui";

export function describeSpending({ spent_tokens, budget_tokens }: UsageReport): string {
  return `${formatTokens(spent_tokens)}${budget_tokens === null ? "" : ` of ${formatTokens(budget_tokens)}`} tokens`;
}

function Report({ report, current }: { report: UsageReport; current: boolean }) {
  const { spent_tokens: spent, budget_tokens: budget, models } = report;
  return (
    <>
      {current && budget !== null && spent >= budget && (
        <Banner tone="danger">
          This month’s budget is spent. Ask an admin to raise it, or add a model key of your own.
        </Banner>
      )}
      <div class="card summary">
        <div>
          <p class="summary-figure">{describeSpending(report)}</p>
          <p class="muted small">
            On the server’s key{budget === null && ", with no budget"}. A token read from the cache counts as a tenth.
          </p>
        </div>
        {budget !== null && <Progress value={budget ? spent / budget : 1} label="Budget spent" />}
      </div>
      {models.map((each) => (
        <Section
          key={`${each.model} ${each.payer}`}
          title={`${each.model} · ${count(each.requests, "request")}${each.payer === "user" ? " · your key" : ""}`}
        >
          <TokenCounts usage={each} />
        </Section>
      ))}
    </>
  );
}

export function Usage() {
  const [monthsBack, setMonthsBack] = useState(0);
  const now = new Date();
  const start = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - monthsBack));
  const month = start.toISOString().slice(0, 7);
  const usage = useResource(() => api.get<UsageReport>("/api/v1/usage", { month }), [month]);
  return (
    <>
      <div class="summary-head">
        <IconButton
          kind="secondary"
          icon={ChevronLeft}
          label="Month before"
          onClick={() => setMonthsBack(monthsBack + 1)}
        />
        <strong>{start.toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" })}</strong>
        <IconButton
          kind="secondary"
          icon={ChevronRight}
          label="Month after"
          disabled={!monthsBack}
          onClick={() => setMonthsBack(monthsBack - 1)}
        />
      </div>
      <Loaded resource={usage}>{(report) => <Report report={report} current={!monthsBack} />}</Loaded>
    </>
  );
}

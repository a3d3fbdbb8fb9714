/** Counts of tokens, short enough to sit side by side. */
import type { Usage } from "../core/shapes.generated";
import "./tokens.css";

export function formatTokens(count: number): string {
  return new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(count);
}

export function TokenCounts({ usage }: { usage: Usage }) {
  const counts = {
    Input: usage.input_tokens,
    Output: usage.output_tokens,
    "Cache read": usage.cache_read_tokens,
    "Cache write": usage.cache_write_tokens,
  };
  return (
    <dl class="token-counts card">
      {Object.entries(counts).map(([label, count]) => (
        <div key={label} title={count.toLocaleString()}>
          <dt>{label}</dt>
          <dd>{formatTokens(count)}</dd>
        </div>
      ))}
    </dl>
  );
}

/** How full the model's context is. */
import { OWN_AGENT } from "../agent/agents";
import type { Conversation } from "../core/shapes.generated";
import { Section } from "../ui";
import { formatTokens } from "./tokens";
import "./archive.css";

const NEARLY_FULL_PERCENT = 80;

/** Undefined until the agent has said. */
function percentOf({ context_tokens, context_limit }: Conversation): number | undefined {
  return context_tokens && context_limit ? Math.min(100, Math.ceil((100 * context_tokens) / context_limit)) : undefined;
}

function Ring({ percent }: { percent: number }) {
  return (
    <svg class="context-ring" data-full={percent >= NEARLY_FULL_PERCENT} viewBox="0 0 20 20" aria-hidden="true">
      <circle cx="10" cy="10" r="8" />
      <circle cx="10" cy="10" r="8" pathLength="100" stroke-dasharray={`${percent} 100`} />
    </svg>
  );
}

export function ContextChip({ conversation, onClick }: { conversation: Conversation; onClick(): void }) {
  const percent = percentOf(conversation);
  if (percent === undefined) return null;
  return (
    <button type="button" class="chat-chip context-chip" aria-label={`Context: ${percent}% full`} onClick={onClick}>
      <Ring percent={percent} />
      {percent}%
    </button>
  );
}

export function ContextSection({ conversation }: { conversation: Conversation }) {
  const percent = percentOf(conversation);
  if (percent === undefined) return null;
  const own = conversation.agent === OWN_AGENT;
  const note = "When it is full, a summary replaces the history.";
  return (
    <Section title="Context" note={own ? note : "As the agent reports it."}>
      <p class="card context-card">
        <Ring percent={percent} />
        {percent}% full: {formatTokens(conversation.context_tokens)} of {formatTokens(conversation.context_limit)}{" "}
        tokens
      </p>
    </Section>
  );
}

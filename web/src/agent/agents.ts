/** The agents that can answer this user, and what a conversation's agent offers. */
import { api } from "../core/api";
import { useFeed } from "../core/feed";
import { useResource } from "../core/resource";
import type { Agent, Conversation, Offered } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { conversationUrl } from "./conversations";

export const OWN_AGENT = "roost";

export type Offers = Pick<Offered, "commands" | "options">;

const NOTHING: Offers = { commands: [], options: [] };

/** Kept on the device, so that a message written offline goes to the agent that was shown. */
const known = stored<Agent[]>("agent.agents", []);

export function useAgents(): Agent[] {
  const { reload } = useResource(async () => {
    known.value = await api.get<Agent[]>("/api/v1/agents");
  });
  useFeed("changed", ({ paths }) => {
    if (paths.includes("/api/v1/agent")) reload();
  });
  return known.value;
}

/** An agent that was removed has only its name. */
export function agentTitle(agents: Agent[], name: string): string {
  return agents.find((each) => each.name === name)?.title ?? name;
}

/** Nothing until the agent has had a turn in this conversation. */
export function useOffered(conversation: Conversation | undefined): Offers {
  const url = conversation && conversation.agent !== OWN_AGENT ? conversationUrl(conversation.id, "/offered") : "";
  const { data } = useResource(async () => (url ? api.get<Offered>(url) : NOTHING), [url, conversation?.agent]);
  return data ?? NOTHING;
}

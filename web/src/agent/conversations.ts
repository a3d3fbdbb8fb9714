/** The user's conversations, kept current from the feed while a screen uses them. */
import { signal } from "@preact/signals";
import { useMemo, useRef, useState } from "preact/hooks";
import { api } from "../core/api";
import { useFeed } from "../core/feed";
import { type Resource, useResource } from "../core/resource";
import type { Conversation } from "../core/shapes.generated";

export type Mode = Conversation["mode"];

/** Changes heard since the last fetch began, which are at least as new as its answer. Null marks a deletion. */
type Changes = Record<string, Conversation | null>;

/** Fetches some conversations, and follows every conversation for which `belongs` holds. Last active first. */
export function useConversationsWhere(
  key: string,
  load: () => Promise<Conversation[]>,
  belongs: (conversation: Conversation) => boolean,
): Resource<Conversation[]> {
  const changes = useMemo(() => signal<Changes>({}), [key]);
  const fetched = useResource(async () => {
    const before = changes.peek();
    const listed = await load();
    changes.value = Object.fromEntries(Object.entries(changes.peek()).filter(([id, now]) => before[id] !== now));
    return listed;
  }, [key]);
  useFeed("chat.conversation", ({ conversation }) => {
    if (belongs(conversation)) changes.value = { ...changes.value, [conversation.id]: conversation };
  });
  useFeed("chat.removed", ({ conversation_id }) => {
    changes.value = { ...changes.value, [conversation_id]: null };
  });
  const changed = changes.value;
  const data = fetched.data
    ?.filter(({ id }) => !(id in changed))
    .concat(Object.values(changed).filter((conversation) => conversation !== null))
    .sort((one, other) => other.updated_at - one.updated_at);
  return { ...fetched, data };
}

/** The conversations that the user started, or with a `parent`, that conversation's task agents. */
export function useConversations(parent: string | null = null): Resource<Conversation[]> {
  return useConversationsWhere(
    `under ${parent}`,
    () => api.get("/api/v1/conversations", { parent }),
    (conversation) => conversation.parent_id === parent,
  );
}

const FIRST_PAGE = 50;

export interface RecentConversations extends Resource<Conversation[]> {
  hasOlder: boolean;
  showOlder(): Promise<void>;
  showAll(): Promise<void>;
}

/** The user's last active conversations. Each step back doubles their number, and loads them all afresh. */
export function useRecentConversations(): RecentConversations {
  const wanted = useRef(FIRST_PAGE);
  const [hasOlder, setHasOlder] = useState(false);
  const recent = useConversationsWhere(
    "recent",
    async () => {
      const count = wanted.current;
      const limit = count === Infinity ? undefined : count + 1;
      const listed = await api.get<Conversation[]>("/api/v1/conversations", { limit });
      if (count === wanted.current) setHasOlder(listed.length > count);
      return listed.slice(0, count);
    },
    (conversation) => conversation.parent_id === null,
  );
  const show = (count: number) => {
    wanted.current = count;
    return recent.reload();
  };
  return { ...recent, hasOlder, showOlder: () => show(wanted.current * 2), showAll: () => show(Infinity) };
}

export function titleOf(conversation: Conversation | undefined): string {
  return conversation?.title || "New conversation";
}

export function conversationUrl(id: string, rest = ""): string {
  return `/api/v1/conversations/${encodeURIComponent(id)}${rest}`;
}

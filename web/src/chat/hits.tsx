/** The messages that a search finds, in all conversations. */
import { useEffect, useState } from "preact/hooks";
import { api, messageOf } from "../core/api";
import { useFeed } from "../core/feed";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { placeOf } from "../core/router";
import type { SearchHit, SearchResults } from "../core/shapes.generated";
import { Badge, Button, Spinner } from "../ui";
import "./archive.css";

const TYPING_PAUSE_MS = 250;
const SPEAKERS = { user: "You", agent: "Agent", schedule: "Schedule", webhook: "Webhook" };

async function fetchPages(q: string, pages: number): Promise<Pick<SearchResults, "hits" | "more">> {
  const hits: SearchHit[] = [];
  let more: number | null = null;
  for (let page = 0; page < pages && (!page || more); page++) {
    const next: SearchResults = await api.get<SearchResults>("/api/v1/conversation-search", { q, before: more });
    hits.push(...next.hits);
    more = next.more;
  }
  return { hits, more };
}

function Found({ text, anyTitle }: { text: string; anyTitle: boolean }) {
  const [wanted] = useState({ pages: 1 });
  const found = useResource(() => fetchPages(text, wanted.pages), [text]);
  useFeed("chat.removed", () => void found.reload());
  if (found.error != null) return <p class="thread-note">The search failed. {messageOf(found.error)}</p>;
  if (!found.data) return <Spinner label="Searching" />;
  const { hits, more } = found.data;
  if (!hits.length) return anyTitle ? null : <p class="thread-note">No conversation has “{text}” in it.</p>;
  const showOlder = () => {
    wanted.pages++;
    return found.reload();
  };
  return (
    <>
      <ul aria-label="Messages found" class="hits">
        {hits.map((hit) => (
          <li key={`${hit.conversation_id} ${hit.seq}`}>
            <a href={`#${placeOf("chat", hit.conversation_id)}${hit.set_aside ? "" : `?at=${hit.seq}`}`}>
              <span class="row-text">
                <span class="row-detail truncate">
                  {formatRelative(hit.at)} · {hit.title}
                </span>
                <span class="hit-words">
                  {SPEAKERS[hit.speaker]}: {hit.before}
                  <mark>{hit.match}</mark>
                  {hit.after}
                </span>
              </span>
              {hit.set_aside && <Badge>Rewound</Badge>}
            </a>
          </li>
        ))}
      </ul>
      {more && <Button onClick={showOlder}>Show older messages</Button>}
    </>
  );
}

/** `anyTitle` says that the list above has found something. */
export function MessageHits({ text, anyTitle }: { text: string; anyTitle: boolean }) {
  const [settled, setSettled] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return /[^\s"“”]/.test(settled) ? <Found key={settled} text={settled} anyTitle={anyTitle} /> : null;
}

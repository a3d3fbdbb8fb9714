/** Shows the entry that a link names with `?at=`, such as one that a search has found. */
import { useEffect, useRef } from "preact/hooks";
import { placeQuery } from "../core/router";
import { toastError } from "../ui";
import type { ConversationLog } from "./log";
import type { Item } from "./timeline";
import "./archive.css";

/** The first item that came from that entry, once the pages up to it are loaded. */
export function useFoundItem(log: ConversationLog, items: Item[]): Item | undefined {
  const at = Number(placeQuery.value.get("at"));
  const first = log.entries.value?.[0]?.seq;
  useEffect(() => {
    if (at && first && first > at && log.hasEarlier) log.fetchEarlier().catch(toastError);
  }, [at, first, log]);
  return at
    ? items.find((item) => (item.kind === "message" ? item.seq : Number.parseInt(item.key, 10)) === at)
    : undefined;
}

/** Goes just before the item. */
export function FoundMark() {
  const mark = useRef<HTMLDivElement>(null);
  useEffect(() => mark.current?.scrollIntoView(), []);
  return <div class="found" ref={mark} />;
}

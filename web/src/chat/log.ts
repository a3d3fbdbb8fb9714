/** One conversation's entries and the text still arriving, joined from fetched pages and the feed. */
import { batch, signal } from "@preact/signals";
import { conversationUrl } from "../agent/conversations";
import { api } from "../core/api";
import { feedEpoch, onFeed } from "../core/feed";
import type { Delta, Entry, NewDelta, NewEntry, Page } from "../core/shapes.generated";

const PAGE_ENTRIES = 200;
const ENDS_LIVE_TEXT = new Set(["reply", "tool_finished", "retrying", "prepared", "compacted", "turn_ended"]);

interface Live {
  text: string;
  thinking: string;
  output: string;
  /** The tool call that `output` comes from; null for a repository's launcher. */
  callId: string | null;
}

const SILENT: Live = { text: "", thinking: "", output: "", callId: null };

type Update = NewEntry | NewDelta;

function extended(live: Live, { kind, text, offset, call_id }: Delta): Live {
  return { ...live, [kind]: live[kind].slice(0, offset) + text, callId: kind === "output" ? call_id : live.callId };
}

export class ConversationLog {
  /** Undefined until the first page has come. */
  readonly entries = signal<Entry[] | undefined>(undefined);
  readonly live = signal(SILENT);
  readonly error = signal<unknown>(undefined);
  /** Updates that came during a fetch. They are applied after it, since the page may be older than they are. */
  private postponed: Update[] | null = null;
  private stale = false;
  /** A rewind has changed which entries count, so those that are known must be fetched anew. */
  private rewound = false;
  private readonly earlier = signal(false);

  constructor(private readonly id: string) {}

  get lastSeq(): number {
    return this.entries.value?.at(-1)?.seq ?? 0;
  }

  get hasEarlier(): boolean {
    return this.earlier.value;
  }

  /** Keeps the log current until the returned function is called. */
  follow(): () => void {
    const hear = (update: Update) => update.conversation_id === this.id && this.apply(update);
    const stops = [onFeed("chat.entry", hear), onFeed("chat.delta", hear), feedEpoch.subscribe(() => this.catchUp())];
    return () => {
      for (const stop of stops) stop();
    };
  }

  async catchUp(): Promise<void> {
    this.stale = true;
    if (this.postponed) return;
    const postponed: Update[] = [];
    this.postponed = postponed;
    while (this.stale) {
      this.stale = false;
      await this.fetchNewer().catch((error) => {
        this.error.value = error;
      });
    }
    this.postponed = null;
    if (!this.error.value) for (const update of postponed) this.apply(update);
  }

  async fetchEarlier(): Promise<void> {
    const before = this.entries.value?.[0]?.seq;
    const page = await this.fetch({ before });
    const known = this.entries.value ?? [];
    if (known[0]?.seq !== before) return;
    batch(() => {
      this.entries.value = [...page.entries, ...known];
      this.earlier.value = page.more;
    });
  }

  private fetch(from: { after?: number; before?: number }): Promise<Page> {
    return api.get<Page>(conversationUrl(this.id, "/events"), { ...from, limit: PAGE_ENTRIES });
  }

  private async fetchNewer(): Promise<void> {
    const after = this.entries.peek() && !this.rewound ? this.lastSeq : undefined;
    const page = await this.fetch({ after });
    this.rewound = after !== undefined && page.entries.some(({ event }) => event.type === "rewound");
    if (this.rewound) return this.fetchNewer();
    if (page.more && after !== undefined) this.stale = true;
    batch(() => {
      if (after === undefined) this.earlier.value = page.more;
      this.entries.value = [...(after === undefined ? [] : (this.entries.peek() ?? [])), ...page.entries];
      this.live.value = page.live.reduce(extended, SILENT);
      this.error.value = undefined;
    });
  }

  private apply(update: Update): void {
    if (this.postponed) this.postponed.push(update);
    else if (update.type === "chat.delta") this.live.value = extended(this.live.value, update.delta);
    else this.add(update.entry);
  }

  private add(entry: Entry): void {
    const known = this.entries.value;
    if (!known || entry.seq > this.lastSeq + 1 || entry.event.type === "rewound") void this.catchUp();
    else
      batch(() => {
        if (entry.seq > this.lastSeq) this.entries.value = [...known, entry];
        // Also for an entry that a page already brought: the deltas before it have just been replayed.
        if (ENDS_LIVE_TEXT.has(entry.event.type)) this.live.value = SILENT;
      });
  }
}

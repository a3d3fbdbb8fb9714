/** Downloads, which the browser runs out of the page's sight. The server says on the feed when one fails. */
import { downloadByTicket, type Query } from "../core/api";
import { onFeed } from "../core/feed";
import { toast } from "../ui";

let isListening = false;

export function startDownload(route: string, body: unknown, query?: Query): Promise<void> {
  if (!isListening) {
    onFeed("download.failed", ({ name, message }) =>
      toast(`Could not download ${name}. ${message}`, { tone: "danger" }),
    );
  }
  isListening = true;
  return downloadByTicket(route, body, query);
}

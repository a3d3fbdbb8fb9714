/** The rows of a conversation's sheet that fork it and export it. */
import { Braces, FileText, GitFork } from "lucide";
import { conversationUrl } from "../agent/conversations";
import { request, withQuery } from "../core/api";
import type { Conversation } from "../core/shapes.generated";
import { Row } from "../ui";
import { fork } from "./rewind";

const SAVING_MS = 60_000;

async function save(id: string, format: string, suffix: string): Promise<void> {
  const response = await request(withQuery(conversationUrl(id, "/export"), { format }));
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: `conversation-${id}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

export function KeepingRows({ conversation: { id, parent_id } }: { conversation: Conversation }) {
  return (
    <>
      {!parent_id && <Row icon={GitFork} title="Fork" onClick={() => fork(id)} />}
      <Row icon={FileText} title="Export as Markdown" onClick={() => save(id, "markdown", "md")} />
      <Row icon={Braces} title="Export as JSON" onClick={() => save(id, "json", "json")} />
    </>
  );
}

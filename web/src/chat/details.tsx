/** A conversation's sheet: where it works, what it has used, and its model, renaming and deleting. */
import { Bot, FileDiff, Pencil, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { OWN_AGENT } from "../agent/agents";
import { conversationUrl, titleOf } from "../agent/conversations";
import { api } from "../core/api";
import { navigate, placeOf } from "../core/router";
import type { Conversation } from "../core/shapes.generated";
import { askText, confirm, List, Row, Section, Sheet } from "../ui";
import { ModelChoice } from "./agent-choice";
import { ContextSection } from "./context";
import { draftOf, EMPTY } from "./draft";
import { KeepingRows } from "./keeping";
import { discard } from "./outbox";
import { TokenCounts } from "./tokens";

export function Details({ conversation, onClose }: { conversation: Conversation; onClose(): void }) {
  const { id, title, repository, directory, model } = conversation;
  const [choosing, setChoosing] = useState(false);
  const rename = () =>
    askText({
      title: "Rename conversation",
      label: "Title",
      action: "Rename",
      initial: title,
      apply: (text) => api.patch(conversationUrl(id), { title: text }),
    });
  const remove = async () => {
    const body =
      "The agent stops, and the conversation leaves the chat and Memory. Memory’s git history still keeps its text, " +
      "and so do any notes that the agent took. Files in your machine stay.";
    if (!(await confirm({ title: "Delete this conversation?", body, action: "Delete", danger: true }))) return;
    await api.delete(conversationUrl(id));
    discard(({ conversationId }) => conversationId === id);
    draftOf(id).value = EMPTY;
    navigate("/chat", { replace: true });
  };
  const workplace = repository ? [repository.url, repository.branch].filter(Boolean).join(" · ") : directory;
  return (
    <Sheet title={titleOf(conversation)} onClose={onClose}>
      <ContextSection conversation={conversation} />
      {conversation.agent === OWN_AGENT && (
        <Section title="Tokens used">
          <TokenCounts usage={conversation} />
        </Section>
      )}
      <List>
        <Row icon={FileDiff} title="Changes" detail={workplace} to={placeOf("chat", id, "changes")} />
        <Row icon={Bot} title="Model" detail={model || "The agent’s own choice"} onClick={() => setChoosing(true)} />
        <Row icon={Pencil} title="Rename" onClick={rename} />
        <KeepingRows conversation={conversation} />
        <Row icon={Trash2} title="Delete conversation" danger onClick={remove} />
      </List>
      {choosing && <ModelChoice conversation={conversation} onClose={() => setChoosing(false)} />}
    </Sheet>
  );
}

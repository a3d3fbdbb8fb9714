/** Choosing a model from the provider's own list, for one conversation or for new ones. */
import { useState } from "preact/hooks";
import { conversationUrl } from "../agent/conversations";
import { api, messageOf } from "../core/api";
import { useResource } from "../core/resource";
import type { AgentPreferences, Conversation, ModelInfo } from "../core/shapes.generated";
import { Banner, Field, Form, Select, Sheet } from "../ui";

const OTHER = "";

interface Offer {
  options: [id: string, name: string][];
  /** Why these are not the provider's. */
  problem?: string;
}

async function fetchOffer(): Promise<Offer> {
  try {
    const listed = await api.get<ModelInfo[]>("/api/v1/models");
    return { options: listed.map(({ id, name }) => [id, name]) };
  } catch (error) {
    const { models } = await api.get<AgentPreferences>("/api/v1/agent");
    return { options: models.map((id) => [id, id]), problem: messageOf(error) };
  }
}

interface ModelSheetProps {
  title: string;
  current: string;
  onSave(model: string): unknown;
  onClose(): void;
}

export function ModelSheet({ title, current, onSave, onClose }: ModelSheetProps) {
  const offer = useResource(fetchOffer).data;
  const [listed, setListed] = useState(current);
  const [typed, setTyped] = useState("");
  const options = [...(offer?.options ?? [])];
  const chosen = listed === OTHER ? typed.trim() : listed;
  const unknown = chosen && offer && !offer.problem && !options.some(([id]) => id === chosen);
  if (!options.some(([id]) => id === current)) options.unshift([current, current]);
  const save = async () => {
    await onSave(chosen);
    onClose();
  };
  return (
    <Sheet title={title} onClose={onClose}>
      <Form submit="Save" onSubmit={save}>
        <Select label="Model" value={listed} onValue={setListed} options={[...options, [OTHER, "Another…"]]} />
        {listed === OTHER && <Field label="Its name" value={typed} onValue={setTyped} verbatim required />}
        {unknown && <Banner tone="warn">The provider does not list this name, and may refuse it.</Banner>}
        {offer?.problem && <Banner tone="warn">{`The provider’s list did not load. ${offer.problem}`}</Banner>}
      </Form>
    </Sheet>
  );
}

export function ConversationModel({ conversation, onClose }: { conversation: Conversation; onClose(): void }) {
  return (
    <ModelSheet
      title="Model of this conversation"
      current={conversation.model}
      onSave={(model) => api.patch(conversationUrl(conversation.id), { model })}
      onClose={onClose}
    />
  );
}

/** Choosing a model from the providers' own lists, for one conversation or for new ones. */
import { Boxes } from "lucide";
import { useState } from "preact/hooks";
import { conversationUrl } from "../agent/conversations";
import { fetchProviders } from "../agent/providers";
import { api, messageOf } from "../core/api";
import { useResource } from "../core/resource";
import type { AgentPreferences, Conversation, ModelInfo, ProviderInfo } from "../core/shapes.generated";
import { Banner, Field, Form, Loaded, Select, Sheet } from "../ui";
import { Chip } from "./options";

const OTHER = "";

interface Offer {
  options: [id: string, name: string][];
  /** Why these are not the provider's. */
  problem?: string;
}

function prefixOf(provider?: ProviderInfo): string {
  return provider && !provider.built_in ? `${provider.name}/` : "";
}

async function fetchOffer(provider?: ProviderInfo): Promise<Offer> {
  try {
    const listed = await api.get<ModelInfo[]>("/api/v1/models", { provider: provider?.name });
    return { options: listed.map(({ id, name }) => [id, name]) };
  } catch (error) {
    const models = prefixOf(provider) ? [] : (await api.get<AgentPreferences>("/api/v1/agent")).models;
    return { options: models.map((id) => [id, id]), problem: messageOf(error) };
  }
}

interface ModelSheetProps {
  title: string;
  current: string;
  onSave(model: string): unknown;
  onClose(): void;
}

interface ModelFormProps extends Pick<ModelSheetProps, "onSave"> {
  provider?: ProviderInfo;
  /** The model in use, if it is this provider's. */
  current?: string;
}

function ModelForm({ provider, current, onSave }: ModelFormProps) {
  const offer = useResource(() => fetchOffer(provider)).data;
  const [picked, setPicked] = useState(current);
  const [typed, setTyped] = useState("");
  const prefix = prefixOf(provider);
  const options = [...(offer?.options ?? [])];
  const usual = current ?? (provider?.model ? prefix + provider.model : options[0]?.[0]);
  const listed = picked ?? usual ?? OTHER;
  const chosen = listed === OTHER ? typed.trim() && prefix + typed.trim() : listed;
  const unknown = chosen && offer && !offer.problem && !options.some(([id]) => id === chosen);
  if (usual && !options.some(([id]) => id === usual)) options.unshift([usual, usual.slice(prefix.length)]);
  return (
    <Form submit="Save" onSubmit={() => onSave(chosen)}>
      <Select label="Model" value={listed} onValue={setPicked} options={[...options, [OTHER, "Another…"]]} />
      {listed === OTHER && <Field label="Its name" value={typed} onValue={setTyped} verbatim required />}
      {unknown && <Banner tone="warn">The provider does not list this name, and may refuse it.</Banner>}
      {offer?.problem && <Banner tone="warn">{`The provider’s list did not load. ${offer.problem}`}</Banner>}
    </Form>
  );
}

function ProviderAndModel({
  all,
  current,
  onSave,
}: { all: ProviderInfo[] } & Omit<ModelSheetProps, "title" | "onClose">) {
  const inUse = all.find((each) => !each.built_in && current.startsWith(prefixOf(each))) ?? all[0];
  const [name, setName] = useState(inUse?.name ?? "");
  const provider = all.find((each) => each.name === name);
  const isCurrent = provider === inUse && current.startsWith(prefixOf(provider));
  const names = all.map((each): [string, string] => [each.name, each.name]);
  return (
    <div class="stack">
      {all.length > 1 && <Select label="Provider" value={name} onValue={setName} options={names} />}
      <ModelForm key={name} provider={provider} current={isCurrent ? current : undefined} onSave={onSave} />
    </div>
  );
}

export function ModelSheet({ title, current, onSave, onClose }: ModelSheetProps) {
  const providers = useResource(fetchProviders);
  const save = async (model: string) => {
    await onSave(model);
    onClose();
  };
  return (
    <Sheet title={title} onClose={onClose}>
      <Loaded resource={providers}>
        {(all) => <ProviderAndModel all={all.filter((each) => !each.overridden)} current={current} onSave={save} />}
      </Loaded>
    </Sheet>
  );
}

/** For the next conversation, once there is more than the built-in provider that its first message could go to. */
export function ModelChip({ model, onChange }: { model?: string; onChange(model: string): void }) {
  const providers = useResource(fetchProviders).data;
  const [open, setOpen] = useState(false);
  if (!model || !providers?.some((each) => !each.built_in)) return null;
  return (
    <>
      <Chip icon={Boxes} name="Model" label={model} onClick={() => setOpen(true)} />
      {open && <ModelSheet title="Model" current={model} onSave={onChange} onClose={() => setOpen(false)} />}
    </>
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

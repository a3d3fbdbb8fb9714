/** The providers of models: the user's own, and those that the server shares. */
import { KeyRound, Plus, Server } from "lucide";
import { useState } from "preact/hooks";
import { ProviderForm } from "../agent/provider-form";
import { FORMATS, fetchProviders, providerUrl } from "../agent/providers";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import { session } from "../core/session";
import type { ProviderInfo } from "../core/shapes.generated";
import { Badge, List, Loaded, Row, Section, Sheet } from "../ui";
import { Copyable, RemoveButton } from "../ui/editing";

const NOTE =
  "Keys stay on the server, encrypted, and never enter a machine. A shared provider counts against your budget, and " +
  "your own does not.";

function mayChange({ shared }: ProviderInfo): boolean {
  return !shared || session.value?.user.admin === true;
}

function ProviderRow({ provider, onOpen, onGone }: { provider: ProviderInfo; onOpen(): void; onGone(): unknown }) {
  const { name, shared, version } = provider;
  const badge = shared && <Badge>{provider.overridden ? "Shared, not used" : "Shared"}</Badge>;
  if (provider.built_in)
    return <Row icon={KeyRound} title={name} detail="On the model key" value={badge} to="/settings/model-key" />;
  const remove = (
    <RemoveButton
      name={shared ? `the shared ${name}` : name}
      warning={`${shared ? "Everyone’s" : "Your"} conversations on it need another model to go on.`}
      onRemove={() => api.delete(providerUrl(name, shared), { version }).then(onGone)}
    />
  );
  return (
    <Row
      icon={Server}
      title={name}
      detail={provider.url || FORMATS[provider.api]}
      value={badge}
      onClick={onOpen}
      actions={mayChange(provider) && remove}
    />
  );
}

export function Providers() {
  const providers = useResource(fetchProviders);
  const [open, setOpen] = useState<ProviderInfo | "new">();
  const close = () => setOpen(undefined);
  const saved = () => providers.reload().then(close);
  return (
    <Loaded resource={providers}>
      {(all) => (
        <>
          <Section note={NOTE}>
            <List>
              {all.map((each) => (
                <ProviderRow
                  key={`${each.shared}/${each.name}`}
                  provider={each}
                  onOpen={() => setOpen(each)}
                  onGone={providers.reload}
                />
              ))}
              <Row icon={Plus} title={<span class="row-add">Add a provider</span>} onClick={() => setOpen("new")} />
            </List>
          </Section>
          {open === "new" && (
            <Sheet title="Add a provider" onClose={close}>
              <ProviderForm onSaved={saved} />
            </Sheet>
          )}
          {open && open !== "new" && (
            <Sheet title={open.name} onClose={close}>
              <Section title="In your machine" note={`${FORMATS[open.api]}, with $ROOST_MODEL_TOKEN as the key.`}>
                <Copyable text={open.machine_url} label="Copy the base URL" />
              </Section>
              {mayChange(open) && <ProviderForm earlier={open} onSaved={saved} />}
            </Sheet>
          )}
        </>
      )}
    </Loaded>
  );
}

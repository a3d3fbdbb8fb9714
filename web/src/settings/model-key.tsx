/** The server's model key, for an admin, and a user's own. */
import { KeyRound, Server } from "lucide";
import { useState } from "preact/hooks";
import { modelKey, modelKeyUrl, reloadModelKey } from "../agent/model-key";
import { ModelKeyForm } from "../agent/model-key-form";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import { session } from "../core/session";
import { Banner, List, Loaded, Row, Section, Sheet } from "../ui";
import { RemoveButton } from "../ui/editing";
import { RequestFields } from "./admin/request-fields";

const SOURCES = { settings: "Set in the server’s settings", stored: "Set in the app" };

export function ModelKey() {
  const status = useResource(reloadModelKey);
  const [editing, setEditing] = useState<"shared" | "own">();
  const admin = session.value?.user.admin;
  const remove = (shared: boolean, version: string) =>
    api.delete(modelKeyUrl(shared), { version }).then(reloadModelKey);
  return (
    <Loaded resource={{ ...status, data: modelKey.value }}>
      {({ ready, server, own, own_version, server_version }) => (
        <>
          {!ready && (
            <Banner tone="warn">
              The agent cannot answer until there is a key, or a provider.{" "}
              {admin ? "Add one here." : "Ask an admin for one, or add your own."}
            </Banner>
          )}
          <Section note="Keys stay on the server, encrypted, and never enter a machine. Your own key is used in place of the server’s, and has no budget.">
            <List>
              <Row
                icon={Server}
                title="The server’s key"
                detail={server ? SOURCES[server] : "Not set"}
                value={admin && !server ? "Add" : undefined}
                onClick={admin && server !== "settings" ? () => setEditing("shared") : undefined}
                actions={
                  admin &&
                  server === "stored" && (
                    <RemoveButton
                      name="the server’s key"
                      warning="The agent stops working for everyone who has no key of their own."
                      onRemove={() => remove(true, server_version)}
                    />
                  )
                }
              />
              <Row
                icon={KeyRound}
                title="Your own key"
                detail={own ? "In use" : own_version ? "Not used: this server takes only its own key" : "Not set"}
                value={own_version ? undefined : "Add"}
                onClick={() => setEditing("own")}
                actions={
                  own_version && (
                    <RemoveButton
                      name="your own key"
                      warning="You go back to the server’s key, if it has one."
                      onRemove={() => remove(false, own_version)}
                    />
                  )
                }
              />
            </List>
          </Section>
          {admin && <RequestFields />}
          {editing && (
            <Sheet
              title={editing === "own" ? "Your own key" : "The server’s key"}
              onClose={() => setEditing(undefined)}
            >
              <ModelKeyForm shared={editing === "shared"} onSaved={() => setEditing(undefined)} />
            </Sheet>
          )}
        </>
      )}
    </Loaded>
  );
}

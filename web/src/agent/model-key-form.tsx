/** Takes a model key. The server tries it, and keeps it only if it works. */
import { useState } from "preact/hooks";
import { ApiError, api } from "../core/api";
import { Field, Form, toast } from "../ui";
import { modelKeyUrl, modelKeyVersion, reloadModelKey } from "./model-key";

export function ModelKeyForm({ shared, onSaved }: { shared: boolean; onSaved?(): void }) {
  const [key, setKey] = useState("");
  // Few keys need one, so it is asked for only once the provider has.
  const [workspace, setWorkspace] = useState<string>();
  const [version, setVersion] = useState(modelKeyVersion(shared));
  const save = async () => {
    try {
      await api.put(modelKeyUrl(shared), { key: key.trim(), workspace: workspace?.trim(), version });
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) {
        await reloadModelKey();
        setVersion(modelKeyVersion(shared));
      }
      if (error instanceof ApiError && error.message.includes("workspace")) setWorkspace(workspace ?? "");
      throw error;
    }
    await reloadModelKey();
    toast("The key works, and is saved.", { key: "model-key" });
    onSaved?.();
  };
  return (
    <Form submit="Check and save" onSubmit={save}>
      <Field
        label="API key"
        hint={version && "It replaces the key that is saved."}
        type="password"
        placeholder="sk-ant-…"
        value={key}
        onValue={setKey}
        verbatim
        required
      />
      {workspace !== undefined && (
        <Field label="Workspace id" placeholder="wrkspc_…" value={workspace} onValue={setWorkspace} verbatim />
      )}
    </Form>
  );
}

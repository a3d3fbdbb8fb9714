/** Takes a model key. The server tries it, and keeps it only if it works. */
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { Field, Form, toast } from "../ui";
import { modelKeyUrl, reloadModelKey } from "./key-status";

export function ModelKeyForm({ shared, onSaved }: { shared: boolean; onSaved?(): void }) {
  const [key, setKey] = useState("");
  const save = async () => {
    await api.put(modelKeyUrl(shared), { key: key.trim() });
    await reloadModelKey();
    toast("The key works, and is saved.", { key: "model-key" });
    onSaved?.();
  };
  return (
    <Form submit="Check and save" onSubmit={save}>
      <Field label="API key" type="password" placeholder="sk-ant-…" value={key} onValue={setKey} verbatim required />
    </Form>
  );
}

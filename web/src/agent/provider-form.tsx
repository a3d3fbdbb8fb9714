/** Takes a provider's address and key. The server asks it for its models, and keeps it only if that works. */
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { session } from "../core/session";
import type { ProviderInfo } from "../core/shapes.generated";
import { Field, Form, Select, toast } from "../ui";
import { reloadModelKey } from "./model-key";
import { FORMATS, providerUrl } from "./providers";

/** Each at the address where it is by default. Only an admin may name one on the server's own network. */
const KNOWN = [
  { title: "Ollama", name: "ollama", api: "openai", url: "http://localhost:11434/v1" },
  { title: "llama.cpp", name: "llama", api: "openai", url: "http://localhost:8080/v1" },
  { title: "vLLM", name: "vllm", api: "openai", url: "http://localhost:8000/v1" },
  { title: "OpenRouter", name: "openrouter", api: "openai", url: "https://openrouter.ai/api/v1" },
  { title: "OpenAI", name: "openai", api: "openai-responses", url: "https://api.openai.com/v1" },
  { title: "Google, for Gemini CLI", name: "google", api: "gemini", url: "https://generativelanguage.googleapis.com" },
];

interface Props {
  /** The one that this replaces. */
  earlier?: ProviderInfo;
  shared?: boolean;
  onSaved?(): unknown;
}

export function ProviderForm({ earlier, shared = false, onSaved }: Props) {
  const admin = session.value?.user.admin ?? false;
  const [version] = useState(earlier?.version ?? "");
  const [values, setValues] = useState({
    known: "",
    name: earlier?.name ?? "",
    api: (earlier?.api ?? "openai") as string,
    url: earlier?.url ?? "",
    key: "",
    model: earlier?.model ?? "",
    whose: (earlier?.shared ?? shared) ? "shared" : "own",
  });
  const bind = (name: keyof typeof values) => ({
    value: values[name],
    onValue: (value: string) => setValues((old) => ({ ...old, [name]: value })),
  });
  const offered = KNOWN.filter(({ url }) => admin || url.startsWith("https:"));
  const start = (known: string) => {
    const { name = "", api = "openai", url = "" } = offered.find((each) => each.name === known) ?? {};
    setValues((old) => ({ ...old, known, name, api, url }));
  };
  const save = async () => {
    const [name, isShared] = [values.name.trim().toLowerCase(), values.whose === "shared"];
    const body = { api: values.api, url: values.url, key: values.key.trim() || null, model: values.model, version };
    const all = await api.put<ProviderInfo[]>(providerUrl(name, isShared), body);
    const model = all.find((each) => each.name === name && each.shared === isShared)?.model;
    toast(model ? `${name} is saved, and starts with ${model}.` : `${name} is saved, but lists no model yet.`);
    await reloadModelKey();
    await onSaved?.();
  };
  return (
    <Form submit="Check and save" onSubmit={save}>
      {!earlier && (
        <>
          <Select
            label="Start from"
            value={values.known}
            onValue={start}
            options={[["", "Any server"], ...offered.map(({ name, title }): [string, string] => [name, title])]}
          />
          <Field label="Name" placeholder="home" {...bind("name")} verbatim required />
        </>
      )}
      <Field
        label="Address"
        inputMode="url"
        placeholder="https://example.com/v1"
        hint={admin ? "As the server reaches it: localhost is the server." : "Only an admin may name a private one."}
        {...bind("url")}
        verbatim
        required
      />
      <Select label="Format" {...bind("api")} options={Object.entries(FORMATS)} />
      <Field
        label="Key"
        type="password"
        placeholder={earlier?.has_key ? "" : "If it takes one"}
        hint={earlier?.has_key && "Give it again. The saved one is replaced."}
        {...bind("key")}
        required={earlier?.has_key}
        verbatim
      />
      <Field label="Model to start with" placeholder="The first that it lists" {...bind("model")} verbatim />
      {admin && !earlier && (
        <Select
          label="Who may use it"
          {...bind("whose")}
          options={[
            ["own", "Only me"],
            ["shared", "Everyone, within their budgets"],
          ]}
        />
      )}
    </Form>
  );
}

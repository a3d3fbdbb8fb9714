/** Offers the three ways to a model in the chat, for as long as the user has none. */
import { Bot } from "lucide";
import { useState } from "preact/hooks";
import { modelKey } from "../agent/model-key";
import { ModelKeyForm } from "../agent/model-key-form";
import { ProviderForm } from "../agent/provider-form";
import { session } from "../core/session";
import { List, Row } from "../ui";
import { Segments } from "../ui/segments";

type Way = "key" | "address" | "agent";

const WAYS: [Way, string][] = [
  ["key", "A key"],
  ["address", "An address"],
  ["agent", "A sign-in"],
];

function explain(way: Way, admin: boolean): string {
  if (way === "address") return "Ollama, llama.cpp, vLLM, OpenRouter, OpenAI, or any server that speaks as they do.";
  if (way === "agent") return "Install an agent in your machine, and sign it in to your own subscription there.";
  return admin
    ? "An Anthropic API key. It stays on the server, and never enters a machine."
    : "This server has no key yet. Ask an admin to add one, or use an Anthropic API key of your own.";
}

export function KeyNeeded() {
  const [way, setWay] = useState<Way>("key");
  if (modelKey.value?.ready !== false) return null;
  const admin = session.value?.user.admin ?? false;
  return (
    <section class="card stack key-needed">
      <h2>Connect a model</h2>
      <Segments<Way> label="How to reach a model" value={way} options={WAYS} onValue={setWay} />
      <p class="muted small">{explain(way, admin)}</p>
      {way === "key" && <ModelKeyForm shared={admin} />}
      {way === "address" && <ProviderForm shared={admin} />}
      {way === "agent" && (
        <List>
          <Row icon={Bot} title="Choose an agent" detail="Claude Code, Codex and others" to="/settings/agents" />
        </List>
      )}
    </section>
  );
}

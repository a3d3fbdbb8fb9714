/** Asks for a model key in the chat, for as long as the user has none to use. */
import { modelKey } from "../agent/model-key";
import { ModelKeyForm } from "../agent/model-key-form";
import { session } from "../core/session";

export function KeyNeeded() {
  if (modelKey.value?.ready !== false) return null;
  const admin = session.value?.user.admin ?? false;
  return (
    <section class="card stack key-needed">
      <div>
        <h2>Add a model key</h2>
        <p class="muted small">
          {admin
            ? "The agent needs an Anthropic API key. It stays on the server, and never enters a machine."
            : "This server has no key yet. Ask an admin to add one, or use an Anthropic API key of your own."}
        </p>
      </div>
      <ModelKeyForm shared={admin} />
    </section>
  );
}

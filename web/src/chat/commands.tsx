/** The agent's slash commands that fit what is being written. */
import type { SlashCommand } from "../core/shapes.generated";
import { keepFocus } from "../ui";
import { draftOf } from "./draft";

export function Commands({ conversationId, commands }: { conversationId: string; commands: SlashCommand[] }) {
  const draft = draftOf(conversationId);
  const typed = /^\/(\S*)$/.exec(draft.value.text)?.[1]?.toLowerCase();
  const fitting = typed === undefined ? [] : commands.filter(({ name }) => name.toLowerCase().includes(typed));
  if (!fitting.length) return null;
  const take = (name: string) => {
    draft.value = { ...draft.value, text: `/${name} ` };
  };
  return (
    <ul class="commands" aria-label="Commands">
      {fitting.map(({ name, description, hint }) => (
        <li key={name}>
          <button type="button" onMouseDown={keepFocus} onClick={() => take(name)}>
            <span class="truncate">
              <strong>/{name}</strong> <span class="muted">{hint}</span>
            </span>
            <span class="truncate muted">{description}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}

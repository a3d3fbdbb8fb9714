/** The user's own keys for the key bar, kept on this device. */
import { Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { stored } from "../../core/stored";
import { Button, Field, Form, IconButton, List, Row, Sheet, SwitchRow, TextArea } from "../../ui";

const MAX_NAME_CHARS = 16;

interface Snippet {
  name: string;
  text: string;
  /** Whether Enter follows the text. */
  run: boolean;
}

const BLANK: Snippet = { name: "", text: "", run: false };

export const snippets = stored<Snippet[]>("terminal.snippets", []);

/** A label that is not `taken`: the text's start, or its start and end, or else its start and a number. */
function labelFor(text: string, taken: string[]): string {
  const characters = [...text.trim()];
  const part = (from: number, to?: number) => characters.slice(from, to).join("");
  const half = MAX_NAME_CHARS / 2;
  let label = part(0, MAX_NAME_CHARS);
  if (taken.includes(label) && characters.length > MAX_NAME_CHARS) label = `${part(0, half)}…${part(1 - half)}`;
  for (let number = 2; taken.includes(label); number++) label = `${part(0, MAX_NAME_CHARS - 3)} ${number}`;
  return label;
}

export function SnippetsSheet({ onClose }: { onClose(): void }) {
  const [next, setNext] = useState(BLANK);
  const [edited, setEdited] = useState<Snippet | null>(null);
  const edit = (snippet: Snippet | null) => {
    setEdited(snippet);
    setNext(snippet ?? BLANK);
  };
  const remove = (name: string) => {
    snippets.value = snippets.value.filter((snippet) => snippet.name !== name);
    if (edited?.name === name) setEdited(null);
  };
  const save = () => {
    const all = snippets.value;
    // If another window has changed it meanwhile, this edit was not made from what is there now, and replaces nothing.
    const replaced = all.find((snippet) => JSON.stringify(snippet) === JSON.stringify(edited));
    const taken = all.filter((snippet) => snippet !== replaced).map(({ name }) => name);
    const name = next.name.trim() || labelFor(next.text, taken);
    if (!name) throw new Error("Give the key a label, since its text is blank.");
    if (taken.includes(name)) throw new Error("Another snippet has that label. Choose another, or tap it to edit it.");
    const saved = { ...next, name };
    snippets.value = replaced ? all.map((snippet) => (snippet === replaced ? saved : snippet)) : [...all, saved];
    edit(null);
  };
  return (
    <Sheet title="Snippets" onClose={onClose}>
      {snippets.value.length === 0 && (
        <p class="muted">A snippet is a key of your own, for text that you type often.</p>
      )}
      <List>
        {snippets.value.map((snippet) => (
          <Row
            key={snippet.name}
            title={snippet.name}
            detail={<span class="mono">{snippet.text}</span>}
            onClick={() => edit(snippet)}
            actions={<IconButton icon={Trash2} label={`Remove ${snippet.name}`} onClick={() => remove(snippet.name)} />}
          />
        ))}
      </List>
      <Form submit={edited ? `Save changes to ${edited.name}` : "Save snippet"} onSubmit={save}>
        <TextArea
          label="Text"
          rows={2}
          placeholder="git status"
          verbatim
          required
          value={next.text}
          onValue={(text) => setNext({ ...next, text })}
        />
        <Field
          label="Label"
          placeholder="Optional"
          verbatim
          maxLength={MAX_NAME_CHARS}
          value={next.name}
          onValue={(name) => setNext({ ...next, name })}
        />
        <List>
          <SwitchRow title="Press Enter after it" checked={next.run} onChange={(run) => setNext({ ...next, run })} />
        </List>
      </Form>
      {edited && (
        <Button kind="quiet" wide onClick={() => edit(null)}>
          Cancel the edit
        </Button>
      )}
    </Sheet>
  );
}

/** The user's own keys for the key bar, kept on this device. */
import { Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { stored } from "../../core/stored";
import { Field, Form, IconButton, List, Row, Sheet, SwitchRow, TextArea } from "../../ui";

const MAX_NAME_CHARS = 16;

interface Snippet {
  name: string;
  text: string;
  /** Whether Enter follows the text. */
  run: boolean;
}

const BLANK: Snippet = { name: "", text: "", run: false };

export const snippets = stored<Snippet[]>("terminal.snippets", []);

export function SnippetsSheet({ onClose }: { onClose(): void }) {
  const [next, setNext] = useState(BLANK);
  const remove = (name: string) => {
    snippets.value = snippets.value.filter((snippet) => snippet.name !== name);
  };
  const save = () => {
    const name = (next.name.trim() || next.text.trim()).slice(0, MAX_NAME_CHARS);
    if (!name) throw new Error("Give the key a label, since its text is blank.");
    remove(name);
    snippets.value = [...snippets.value, { ...next, name }];
    setNext(BLANK);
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
            onClick={() => setNext(snippet)}
            actions={<IconButton icon={Trash2} label={`Remove ${snippet.name}`} onClick={() => remove(snippet.name)} />}
          />
        ))}
      </List>
      <Form submit="Save snippet" onSubmit={save}>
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
          maxLength={MAX_NAME_CHARS}
          value={next.name}
          onValue={(name) => setNext({ ...next, name })}
        />
        <List>
          <SwitchRow title="Press Enter after it" checked={next.run} onChange={(run) => setNext({ ...next, run })} />
        </List>
      </Form>
    </Sheet>
  );
}

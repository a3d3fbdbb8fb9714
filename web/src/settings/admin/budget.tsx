/** A monthly budget, as one row that says it and opens its form. */
import { Gauge } from "lucide";
import { api } from "../../core/api";
import { Field, Select } from "../../ui";
import { type Editing, EditRow } from "../../ui/editing";

const KINDS = { limited: "A number of tokens", unlimited: "No limit" };

interface BudgetProps {
  title: string;
  detail: string;
  url: string;
  tokens: number | null;
  version: string;
  /** Given for a user's budget, which can go back to the server's default. */
  followsDefault?: boolean;
  onSaved(): unknown;
}

export function BudgetRow({ title, detail, url, tokens, version, followsDefault, onSaved }: BudgetProps) {
  const initial = {
    kind: followsDefault ? "default" : tokens === null ? "unlimited" : "limited",
    number: String(tokens ?? 10_000_000),
  };
  const save: Editing<typeof initial>["onSubmit"] = async ({ kind, number }, { version }) => {
    if (kind === "default") await api.delete(url, { version });
    else await api.put(url, { tokens: kind === "limited" ? Number(number) : null, version });
    await onSaved();
  };
  const kinds = Object.entries(followsDefault === undefined ? KINDS : { ...KINDS, default: "The server’s default" });
  return (
    <EditRow
      icon={Gauge}
      title={title}
      detail={detail}
      value="Edit"
      heading={title}
      initial={initial}
      version={version}
      onSubmit={save}
    >
      {(bind, { kind }) => (
        <>
          <Select label="On the server’s key" {...bind("kind")} options={kinds} />
          {kind === "limited" && (
            <Field label="Tokens a month" type="number" min={0} max={1e15} {...bind("number")} required />
          )}
        </>
      )}
    </EditRow>
  );
}

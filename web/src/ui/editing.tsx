/** Rows that add to a list, edit it and remove from it, and the forms that they open. */
import { type IconNode, Plus, Trash2 } from "lucide";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ApiError } from "../core/api";
import { CopyButton, IconButton } from "./button";
import { Form } from "./field";
import { Row } from "./list";
import { confirm, Sheet } from "./sheet";

type Values = Record<string, string>;
type Bind<V> = (name: keyof V) => { value: string; onValue(value: string): void };

/** What a form's values were made from. */
interface Seen<V> {
  initial: V;
  /** Of a value that is saved whole. Send it with the write. */
  version?: string;
}

export interface Editing<V> extends Seen<V> {
  /** The sheet's title. */
  heading: string;
  submit?: string;
  danger?: boolean;
  /** If it throws, the sheet stays open and shows why. */
  onSubmit(values: V, seen: Seen<V>): unknown;
  /** The fields. Spread `bind(name)` into each. */
  children(bind: Bind<V>, values: V): ComponentChildren;
}

/** A save that loses to another device's keeps its edits. It shows `detail`, and the next save replaces that. */
export function FormSheet<V extends Values>(props: Editing<V> & { detail?: ComponentChildren; onClose(): void }) {
  const [opened] = useState<Seen<V>>(props);
  const [edits, setEdits] = useState<Partial<V>>({});
  const [refused, setRefused] = useState(false);
  const lost = refused && props.version !== opened.version;
  const { initial, version } = lost ? props : opened;
  const values = { ...initial, ...edits };
  const bind: Bind<V> = (name) => ({
    value: values[name] ?? "",
    onValue: (value) => setEdits((old) => ({ ...old, [name]: value })),
  });
  const submit = async () => {
    try {
      await props.onSubmit(values, { initial, version });
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) setRefused(true);
      throw error;
    }
    props.onClose();
  };
  return (
    <Sheet title={props.heading} onClose={props.onClose}>
      <Form submit={props.submit ?? "Save"} danger={props.danger} onSubmit={submit}>
        {props.children(bind, values)}
        {lost && <p class="card small">It is now: {props.detail}</p>}
      </Form>
    </Sheet>
  );
}

interface RowFace {
  title: ComponentChildren;
  icon?: IconNode;
  detail?: ComponentChildren;
  value?: ComponentChildren;
  actions?: ComponentChildren;
}

/** A row that opens a form. */
export function EditRow<V extends Values>({ title, icon, detail, value, actions, ...editing }: RowFace & Editing<V>) {
  const [open, setOpen] = useState(false);
  const sheet = open && <FormSheet {...editing} detail={detail} onClose={() => setOpen(false)} />;
  const beside = (actions || sheet) && (
    <>
      {actions}
      {sheet}
    </>
  );
  return <Row title={title} icon={icon} detail={detail} value={value} actions={beside} onClick={() => setOpen(true)} />;
}

/** The last row of a list, which opens the form for one more. */
export function AddRow<V extends Values>(editing: Editing<V>) {
  return <EditRow submit="Add" {...editing} icon={Plus} title={<span class="row-add">{editing.heading}</span>} />;
}

/** Asks first, and runs `act` only on a yes. */
export async function afterWarning(title: string, body: string, action: string, act: () => unknown): Promise<void> {
  if (await confirm({ title, body, action, danger: true })) await act();
}

interface RemoveProps {
  name: string;
  /** What removing it will do. */
  warning: string;
  verb?: string;
  onRemove(): unknown;
}

export function RemoveButton({ name, warning, verb = "Remove", onRemove }: RemoveProps) {
  return (
    <IconButton
      icon={Trash2}
      label={`${verb} ${name}`}
      onClick={() => afterWarning(`${verb} ${name}?`, warning, verb, onRemove)}
    />
  );
}

export function Copyable({ text, label }: { text: string; label: string }) {
  return (
    <div class="copyable">
      <code>{text}</code>
      <CopyButton text={text} label={label} />
    </div>
  );
}

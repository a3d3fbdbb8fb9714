/** The one-time page at which the user types a login that their agent asked for. */
import { CircleCheck, Clock } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import { navigate } from "../core/router";
import type { VaultRequest } from "../core/shapes.generated";
import { Banner, Button, EmptyState, Field, Form, Loaded } from "../ui";

type FieldName = VaultRequest["fields"][number];

export const FIELDS: Record<FieldName, { label: string; type: "text" | "password"; hint?: string }> = {
  username: { label: "Username or email", type: "text" },
  password: { label: "Password", type: "password" },
  totp: { label: "Authenticator key", type: "password", hint: "The long key that the site shows once, not a code." },
  text: { label: "Other private text", type: "password", hint: "Such as a card’s number. It can go in any field." },
};

const ENDINGS = {
  saved: ["Saved in your vault", "Your agent can go on. This link does not work again."],
  declined: ["Declined", "Nothing was saved."],
  expired: ["This link has expired", "Ask your agent for a new one."],
} as const;

export function RequestPage({ id }: { id: string }) {
  const path = `/api/v1/vault/requests/${encodeURIComponent(id)}`;
  const request = useResource(() => api.get<VaultRequest>(path), [id]);
  const [values, setValues] = useState<Partial<Record<FieldName, string>>>({});
  const save = async () => {
    await api.post(path, { ...values, version: request.data?.version });
    await request.reload();
    setValues({});
  };
  return (
    <Loaded resource={request}>
      {({ name, sites, fields, reason, state, replaces, drops_sites }) =>
        state === "open" ? (
          <div class="stack">
            <h2>Your agent asks for a login</h2>
            {reason && <p class="muted">It says: {reason}</p>}
            <Banner tone="accent">
              It will be typed only on <strong class="mono">{sites.join(", ")}</strong>. Check that this is the site you
              mean. Your agent is not shown what you type.
            </Banner>
            {replaces && (
              <Banner tone="warn">
                {drops_sites.length
                  ? `This deletes your entry “${name}” for ${drops_sites.join(", ")}, with its password.`
                  : `This changes your entry “${name}”.`}
              </Banner>
            )}
            <Form submit="Save in the vault" onSubmit={save}>
              {fields.map((field) => (
                <Field
                  key={field}
                  {...FIELDS[field]}
                  value={values[field] ?? ""}
                  onValue={(value) => setValues((old) => ({ ...old, [field]: value }))}
                  verbatim
                  required
                />
              ))}
            </Form>
            <Button kind="quiet" wide onClick={() => api.delete(path).then(request.reload)}>
              Decline
            </Button>
          </div>
        ) : (
          <EmptyState
            icon={state === "expired" ? Clock : CircleCheck}
            title={ENDINGS[state][0]}
            action={<Button onClick={() => navigate("/chat")}>Go to the chat</Button>}
          >
            {ENDINGS[state][1]}
          </EmptyState>
        )
      }
    </Loaded>
  );
}

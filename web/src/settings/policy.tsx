/** An egress policy, as one row that says it and opens its form. */
import type { IconNode } from "lucide";
import { api } from "../core/api";
import type { Policy } from "../core/shapes.generated";
import { Select, TextArea } from "../ui";
import { type Editing, EditRow } from "../ui/editing";

const MODES = { open: "Any public host", ask: "Ask about each new host", allowlist: "Only allowed hosts" };
const HOSTS_NAMED = 3;

export function hostsIn(text: string): string[] {
  return text.split(/[\s,]+/).filter(Boolean);
}

export function describePolicy({ mode, allow, deny }: Policy): string {
  const some = (verb: string, hosts: string[]) => {
    const more = hosts.length > HOSTS_NAMED ? ` and ${hosts.length - HOSTS_NAMED} more` : "";
    return hosts.length ? [`${verb} ${hosts.slice(0, HOSTS_NAMED).join(", ")}${more}`] : [];
  };
  return [MODES[mode], ...some("allows", allow), ...some("denies", deny)].join(" · ");
}

function listChange(before: string, after: string) {
  const [old, now] = [hostsIn(before), hostsIn(after)];
  return { add: now.filter((host) => !old.includes(host)), remove: old.filter((host) => !now.includes(host)) };
}

interface PolicyRowProps {
  icon: IconNode;
  title: string;
  policy: Policy;
  /** The route that takes a change. */
  url: string;
  /** Given where the policy can go back to the server's default. */
  resetVersion?: string;
  onSaved(): unknown;
}

/** Only what was edited is sent, so that a host which is approved meanwhile stays. */
export function PolicyRow({ icon, title, policy, url, resetVersion, onSaved }: PolicyRowProps) {
  const initial = { mode: policy.mode as string, allow: policy.allow.join("\n"), deny: policy.deny.join("\n") };
  const save: Editing<typeof initial>["onSubmit"] = async ({ mode, allow, deny }, { initial: seen, version }) => {
    const change = {
      mode: mode === seen.mode ? undefined : mode,
      allow: listChange(seen.allow, allow),
      deny: listChange(seen.deny, deny),
    };
    await (mode === "default" ? api.delete(url, { version }) : api.patch(url, change));
    await onSaved();
  };
  const modes = Object.entries(resetVersion ? { ...MODES, default: "The server’s default" } : MODES);
  return (
    <EditRow
      icon={icon}
      title={title}
      detail={describePolicy(policy)}
      value="Edit"
      heading={title}
      initial={initial}
      version={resetVersion}
      onSubmit={save}
    >
      {(bind, { mode }) => (
        <>
          <Select label="The machine may reach" options={modes} {...bind("mode")} />
          {mode !== "default" && (
            <>
              <TextArea
                label="Allowed hosts"
                placeholder={"example.org\n*.github.com\ndb.example.org:5432"}
                hint="With no port, 443. *:22 means SSH to any host."
                rows={3}
                {...bind("allow")}
                verbatim
              />
              <TextArea
                label="Denied hosts"
                hint="With no port, every port. A denial beats an allowance."
                rows={3}
                {...bind("deny")}
                verbatim
              />
            </>
          )}
        </>
      )}
    </EditRow>
  );
}

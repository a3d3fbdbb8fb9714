/** An egress policy, as one row that says it and opens its form. */
import type { IconNode } from "lucide";
import { Select, TextArea } from "../ui";
import { EditRow } from "./parts";

export interface Policy {
  mode: "open" | "ask" | "allowlist";
  allow: string[];
  deny: string[];
}

export interface Policies {
  server: Policy;
  user: Policy;
}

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

interface PolicyRowProps {
  icon: IconNode;
  title: string;
  policy: Policy;
  /** Goes back to the default, where there is one to go back to. */
  onReset?(): unknown;
  onSave(policy: Policy): unknown;
}

export function PolicyRow({ icon, title, policy, onReset, onSave }: PolicyRowProps) {
  const initial = { mode: policy.mode as string, allow: policy.allow.join("\n"), deny: policy.deny.join("\n") };
  const save = ({ mode, allow, deny }: typeof initial) =>
    mode === "default"
      ? onReset?.()
      : onSave({ mode: mode as Policy["mode"], allow: hostsIn(allow), deny: hostsIn(deny) });
  const modes = Object.entries(onReset ? { ...MODES, default: "The server’s default" } : MODES);
  return (
    <EditRow
      icon={icon}
      title={title}
      detail={describePolicy(policy)}
      value="Edit"
      heading={title}
      initial={initial}
      onSubmit={save}
    >
      {(bind, { mode }) => (
        <>
          <Select label="The machine may reach" options={modes} {...bind("mode")} />
          {mode !== "default" && (
            <>
              <TextArea
                label="Allowed hosts"
                placeholder={"example.org\n*.github.com"}
                rows={3}
                {...bind("allow")}
                verbatim
              />
              <TextArea
                label="Denied hosts"
                hint="One a line. A denial beats an allowance."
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

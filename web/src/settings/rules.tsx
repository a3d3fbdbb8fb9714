/** What is allowed without asking. */
import { Globe, Plug, Trash2 } from "lucide";
import { describeTool } from "../agent/tool-input";
import { api } from "../core/api";
import { formatRelative } from "../core/format";
import { useResource } from "../core/resource";
import { reveal } from "../core/reveal";
import type { Rule } from "../core/shapes.generated";
import { Field, IconButton, List, Loaded, Row, Section, Select } from "../ui";
import { AddRow } from "../ui/editing";

const COMMAND_HINT = "A final * covers any arguments, but never a pipe or a second command.";
const FILE_HINT = "A path, in which * stands for anything. Without ~/ or / it starts in each conversation’s folder.";
const TOOLS: [string, string][] = [
  ["bash", "Run a command"],
  ["edit", "Edit a file"],
  ["write", "Write a file"],
];

function RuleRow({
  rule: { id, kind, subject, pattern, created_at },
  onRemoved,
}: {
  rule: Rule;
  onRemoved(): unknown;
}) {
  const tool = describeTool(subject, {});
  const what = reveal(pattern === "*" ? subject : pattern);
  return (
    <Row
      icon={{ tool: tool.icon, host: Globe, action: Plug }[kind]}
      title={<code class="plain">{what}</code>}
      detail={`${{ tool: tool.verb, host: "Reach", action: subject }[kind]} · added ${formatRelative(created_at)}`}
      actions={
        <IconButton
          careful
          icon={Trash2}
          label={`Remove ${what}`}
          onClick={() => api.delete(`/api/v1/rules/${id}`).then(onRemoved)}
        />
      }
    />
  );
}

export function Rules() {
  const rules = useResource(() => api.get<Rule[]>("/api/v1/rules"));
  return (
    <Loaded resource={rules}>
      {(all) => (
        <Section note="These go ahead without asking, in every conversation. “Always allow” on an approval adds one.">
          <List>
            {all.map((rule) => (
              <RuleRow key={rule.id} rule={rule} onRemoved={rules.reload} />
            ))}
            <AddRow
              heading="Add a rule"
              initial={{ subject: "bash", pattern: "" }}
              onSubmit={({ subject, pattern }) =>
                api.post("/api/v1/rules", { kind: "tool", subject, pattern: pattern.trim() }).then(rules.reload)
              }
            >
              {(bind, { subject }) => (
                <>
                  <Select label="The agent may" options={TOOLS} {...bind("subject")} />
                  <Field
                    label="Pattern"
                    placeholder={subject === "bash" ? "npm test *" : "~/notes/*.md"}
                    hint={subject === "bash" ? COMMAND_HINT : FILE_HINT}
                    {...bind("pattern")}
                    verbatim
                    required
                  />
                </>
              )}
            </AddRow>
          </List>
        </Section>
      )}
    </Loaded>
  );
}

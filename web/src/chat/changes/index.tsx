/** The Changes screen: a conversation's diff, and the steps from there to a pull request. */
import { FileCheck, GitBranch, RotateCw } from "lucide";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { conversationUrl } from "../../agent/conversations";
import { api, messageOf } from "../../core/api";
import { useFeed } from "../../core/feed";
import { count } from "../../core/format";
import { useResource } from "../../core/resource";
import { reveal } from "../../core/reveal";
import { placeOf } from "../../core/router";
import type { Branch, Diff, ForgeView } from "../../core/shapes.generated";
import { Banner, Button, EmptyState, Icon, IconButton, Loaded, Screen } from "../../ui";
import { Segments } from "../../ui/segments";
import { SendSheet } from "./comments";
import { CommitSheet, PushSheet } from "./commit";
import { Files, Total } from "./files";
import { OpenSheet, PULL_REQUESTS, PullRequestCard } from "./pull-request";
import { reviewOf } from "./review";
import "../../agent/tools.css";
import "./changes.css";

type Step = "comments" | "commit" | "push" | "open";

/** The forge is asked about a branch only once it has that branch, or had it. */
function useForge(branch: Branch | undefined) {
  const { remote, upstream, name, head, pushed } = branch ?? {};
  const asked = branch && remote && name && (name !== branch.default || upstream);
  const there = pushed || (branch && branch.commits.length > branch.unpushed);
  return useResource(
    async () => (asked && there ? api.get<ForgeView>(PULL_REQUESTS, { remote, upstream, branch: name }) : null),
    [remote, upstream, name, head, pushed],
  );
}

/** What can be done next, in the order in which it is done. */
function nextSteps(comments: number, uncommitted?: Diff, branch?: Branch, view?: ForgeView | null): [Step, string][] {
  const pull = view?.pull_request;
  const settled =
    pull?.state === "open" || pull?.state === "draft" || (pull?.state === "merged" && pull.commit === branch?.head);
  const steps: [Step, string, unknown][] = [
    ["comments", count(comments, "comment"), comments],
    ["commit", "Commit", branch && uncommitted?.files.length],
    ["push", "Push", branch?.remote && !branch.pushed && (branch.unpushed || branch.commits.length)],
    ["open", "Pull request", view && branch?.pushed && !settled],
  ];
  return steps.filter(([, , possible]) => possible).map(([step, label]) => [step, label]);
}

export function ChangesScreen({ id }: { id: string }) {
  const [base, setBase] = useState("head");
  const [sheet, setSheet] = useState<ComponentChildren>(null);
  const diff = useResource(() => api.get<Diff>(conversationUrl(id, "/diff"), { base }), [id, base]);
  const branch = useResource(() => api.get<Branch>(conversationUrl(id, "/branch")), [id]);
  const forge = useForge(branch.data);
  const reload = async () => void (await Promise.all([diff.reload(), branch.reload()]));
  const reloadAll = async () => void (await Promise.all([reload(), forge.reload()]));
  useFeed("chat.entry", ({ conversation_id, entry }) => {
    if (conversation_id === id && entry.event.type === "turn_ended") void reloadAll();
  });
  const uncommitted = base === "head" ? diff.data : undefined;
  const steps = nextSteps(reviewOf(id).comments.length, uncommitted, branch.data, forge.data);
  /** Made once, at the tap: a sheet acts on what was shown then, whatever loads while it is open. */
  const sheetFor = (step: Step, diff: Diff) => {
    const common = { id, reload, onClose: () => setSheet(null) };
    if (step === "comments") return <SendSheet {...common} directory={diff.directory} />;
    if (!branch.data) return null;
    if (step === "commit") return <CommitSheet {...common} branch={branch.data} diff={diff} />;
    if (step === "push") return <PushSheet {...common} branch={branch.data} />;
    return forge.data && <OpenSheet {...common} branch={branch.data} view={forge.data} reload={reloadAll} />;
  };
  const problem = diff.error ?? branch.error;
  return (
    <Screen
      title="Changes"
      back={placeOf("chat", id)}
      actions={<IconButton icon={RotateCw} label="Refresh" onClick={reloadAll} />}
      fill
    >
      <div class="changes-screen">
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
        <div class="screen-scroll" tabIndex={0}>
          <div class="screen-column changes-column">
            {forge.data?.pull_request && branch.data && (
              <PullRequestCard id={id} head={branch.data.head} view={forge.data} pull={forge.data.pull_request} />
            )}
            {forge.error != null && <Banner>{messageOf(forge.error)}</Banner>}
            <Segments
              label="Compare"
              value={base}
              onValue={setBase}
              options={[
                ["head", "Uncommitted"],
                ["upstream", "Whole branch"],
              ]}
            />
            {diff.data && problem != null && (
              <Banner tone="warn">{`${diff.error ? "This may be out of date. " : ""}${messageOf(problem)}`}</Banner>
            )}
            <Loaded resource={diff}>
              {(data) => (
                <>
                  <p class="thread-note changes-summary">
                    <Icon of={GitBranch} size={16} />
                    <span class="truncate">
                      {reveal(data.branch) || "No branch"} · {count(data.files.length, "file")} in {data.directory}
                    </span>
                    <Total files={data.files} />
                  </p>
                  <Files key={base} id={id} base={base} diff={data} reload={reload} />
                  {!data.files.length && (
                    <EmptyState icon={FileCheck} title="No changes">
                      {base === "head"
                        ? "Everything is committed. Whole branch shows the commits too."
                        : "This branch is the same as the remote’s default branch."}
                    </EmptyState>
                  )}
                </>
              )}
            </Loaded>
          </div>
        </div>
        {diff.data && steps.length > 0 && (
          <div class="changes-buttons changes-dock">
            {steps.map(([each, label], index) => (
              <Button
                key={each}
                kind={index ? "secondary" : "primary"}
                onClick={() => diff.data && setSheet(sheetFor(each, diff.data))}
              >
                {label}
              </Button>
            ))}
          </div>
        )}
        {sheet}
      </div>
    </Screen>
  );
}

/** Everything that an agent waits for, from every conversation. */
import { BellRing, ShieldCheck } from "lucide";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { conversationUrl, titleOf, useConversationsWhere } from "../agent/conversations";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import type { Approval, Conversation } from "../core/shapes.generated";
import { EmptyState, List, Loaded, Row, Screen } from "../ui";
import { ApprovalCard } from "./card";
import { errands, errandsProblem, reloadErrands } from "./errands";
import { answeredHere, loadProblem, pending, reloadPending } from "./pending";
import { fetchPushStatus } from "./push";

/** What waits, and what was decided elsewhere while this screen showed it. */
function useShown(): Approval[] | undefined {
  const waiting = pending.value;
  const before = useRef<Approval[]>([]);
  const [settled, setSettled] = useState<Approval[]>([]);
  const left = before.current.filter(({ id }) => !waiting?.some((each) => each.id === id));
  useLayoutEffect(() => {
    before.current = waiting ?? [];
    setSettled((known) => [...known, ...left]);
    for (const approval of left)
      api
        .get<Approval>(`/api/v1/approvals/${approval.id}`)
        .catch((): Approval => ({ ...approval, state: "withdrawn" }))
        .then((decided) => setSettled((known) => known.map((each) => (each.id === decided.id ? decided : each))));
  }, [waiting]);
  const elsewhere = [...settled, ...left].filter(({ id }) => !answeredHere.value.includes(id));
  return waiting && [...waiting, ...elsewhere].sort((one, other) => one.created_at - other.created_at);
}

function CardWithOrigin({ approval }: { approval: Approval }) {
  const id = approval.conversation_id;
  const conversation = useConversationsWhere(
    `of ${id}`,
    async () => (id ? [await api.get<Conversation>(conversationUrl(id))] : []),
    (each) => each.id === id,
  ).data?.[0];
  const origin = !conversation ? "Conversation" : conversation.parent_id ? "A task agent" : titleOf(conversation);
  return <ApprovalCard approval={approval} origin={origin} />;
}

export default function Approvals() {
  const push = useResource(fetchPushStatus).data;
  const shown = useShown();
  // That nothing waits can be said only when all of it is known.
  const data = shown?.length || errands.value ? shown : undefined;
  const reload = async () => void (await Promise.all([reloadPending(), reloadErrands()]));
  return (
    <Screen title="Approvals">
      <Loaded resource={{ data, error: loadProblem.value ?? errandsProblem.value, reload }}>
        {(approvals) =>
          approvals.length || errands.value?.length ? (
            <div class="stack">
              {approvals.map((approval) => (
                <CardWithOrigin key={approval.id} approval={approval} />
              ))}
              {!!errands.value?.length && (
                <List>
                  {errands.value.map((errand) => (
                    <Row key={errand.to} {...errand} />
                  ))}
                </List>
              )}
            </div>
          ) : (
            <EmptyState icon={ShieldCheck} title="Nothing needs you">
              When an agent has a question or needs your permission, it waits here.
            </EmptyState>
          )
        }
      </Loaded>
      {push && !push.subscribed && (
        <List>
          <Row
            icon={BellRing}
            title="Turn on notifications"
            detail="Hear of approvals while roost is closed"
            to="/settings/notifications"
          />
        </List>
      )}
    </Screen>
  );
}

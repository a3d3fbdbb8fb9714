/** The page behind a share link: one terminal, for someone who need not be a user. */
import { useSignal } from "@preact/signals";
import { Ellipsis, Link2Off } from "lucide";
import { useState } from "preact/hooks";
import { EmptyState, IconButton, Screen, type Tone } from "../ui";
import { StatusPill } from "../ui/status";
import { Pane } from "./pane";
import { Menu } from "./panels/menu";
import { ViewerNotice } from "./panels/notice";
import type { TerminalSession } from "./session";
import type { Viewer } from "./wire/viewer";

const TITLE = "Shared terminal";

function statusOf(viewer: Viewer | undefined): { label: string; tone: Tone } {
  const state = viewer?.state.value.is ?? "connecting";
  if (state === "live") return { label: viewer?.readOnly.value ? "View only" : "You can type", tone: "ok" };
  if (state === "connecting" || state === "reconnecting") return { label: "Connecting", tone: "warn" };
  return { label: state === "waiting" ? "Asleep" : "Ended", tone: "plain" };
}

export default function SharedTerminal({ token }: { token: string }) {
  const [session, setSession] = useState<TerminalSession | null>(null);
  const [menu, setMenu] = useState(false);
  const draft = useSignal("");
  const state = session?.viewer.state.value;
  return (
    <Screen
      title={TITLE}
      fill
      status={<StatusPill {...statusOf(session?.viewer)} />}
      actions={<IconButton icon={Ellipsis} label="Terminal menu" onClick={() => setMenu(true)} />}
    >
      <Pane options={{ target: { token, shared: true }, draft }} session={session} onSession={setSession}>
        {state?.is === "refused" ? (
          <div class="term-cover">
            <EmptyState icon={Link2Off} title="This link does not work">
              {state.message}
            </EmptyState>
          </div>
        ) : (
          session && <ViewerNotice viewer={session.viewer} />
        )}
      </Pane>
      {menu && session && <Menu name={TITLE} session={session} onClose={() => setMenu(false)} />}
    </Screen>
  );
}

/** The terminal screen: the chosen machine's terminals as tabs, and the one that shows. */
import { Ellipsis } from "lucide";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, api } from "../core/api";
import { machine, machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, placeOf, type ScreenProps } from "../core/router";
import { session as login } from "../core/session";
import type { TerminalInfo } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { touchScreen } from "../core/viewport";
import { askText, confirm, IconButton, Screen, toast, toastError } from "../ui";
import { SANDBOX_NOTICE } from "../ui/status";
import { Pane } from "./pane";
import { Menu } from "./panels/menu";
import { Notice, ViewerNotice } from "./panels/notice";
import type { TerminalSession } from "./session";
import { Tabs } from "./tabs";
import { draftOf, keep } from "./unsent";

const sandboxNoticeSeen = stored("terminal.sandbox-notice-seen", false);

const show = (name: string, replace = false) => navigate(placeOf("terminal", name), { replace });

/** For a request whose aim another device may have reached first. */
const unless = (status: number) => (error: unknown) => {
  if (!(error instanceof ApiError && error.status === status)) throw error;
};

/** What the user should know about the machine itself, until it is dismissed. */
function MachineNotice() {
  const dismiss = () => api.patch("/api/v1/machine", { notice: null }, { machine: machineParam.value });
  if (machine.value?.notice) return <Notice action={["OK", dismiss]}>{machine.value.notice}</Notice>;
  if (machine.value?.driver !== "sandbox" || sandboxNoticeSeen.value) return null;
  return <Notice action={["OK", () => (sandboxNoticeSeen.value = true)]}>{SANDBOX_NOTICE}</Notice>;
}

export default function TerminalScreen({ path }: ScreenProps) {
  const query = { machine: machineParam.value };
  const last = stored(`terminal.last.${query.machine ?? "own"}`, "main");
  const terminals = useResource(() => api.get<TerminalInfo[]>("/api/v1/terminals", query), [query]);
  const [session, setSession] = useState<TerminalSession | null>(null);
  const [menu, setMenu] = useState(false);
  const [attempt, setAttempt] = useState(0);

  // The place's name belongs to the machine that was chosen when the user went there.
  const placeMachine = useRef(query.machine);
  const name = (placeMachine.current === query.machine && path[0]) || last.peek();
  useLayoutEffect(() => {
    placeMachine.current = query.machine;
    last.value = name;
    if (path[0] !== name) show(name, true);
  });

  const state = session?.viewer.state.value;
  const closed = state?.is === "exited" && state.closed;
  const other = terminals.data?.find((each) => each.name !== name)?.name;
  // Back, a notification or the place last visited has led to a terminal of which nothing is left to show.
  useLayoutEffect(() => {
    if (!closed || !other || session?.viewer.found || session?.options.draft.peek()) return;
    toast(`The terminal ${name} was closed.`);
    show(other, true);
  }, [closed, other === undefined]);

  const create = async () =>
    show((await api.post<TerminalInfo>("/api/v1/terminals", session?.stage.wanted ?? {}, query)).name);
  const draft = draftOf(query.machine, name);
  const renamed = (next: string) => {
    if (draft.value) keep(draftOf(query.machine, next), draft.value);
    draft.value = "";
    show(next, true);
  };
  const rename = async () => {
    await askText({
      title: `Rename ${name}`,
      label: "Name",
      hint: "Letters, digits, dots, hyphens and underscores.",
      action: "Rename",
      initial: name,
      verbatim: true,
      apply: async (next) =>
        next === name ||
        renamed((await api.patch<TerminalInfo>(`/api/v1/terminals/${name}`, { name: next }, query)).name),
    });
  };
  const close = async () => {
    const body = "Programs that run in it are stopped, and its history is lost.";
    if (
      !session?.viewer.ended &&
      !(await confirm({ title: `Close ${name}?`, body, action: "Close terminal", danger: true }))
    )
      return;
    await api.delete(`/api/v1/terminals/${name}`, query).catch(unless(404));
    if (other) show(other, true);
    else setAttempt(attempt + 1);
  };

  // Attaching starts a shell only under a name that is new, so one that has ended or was closed must be asked for.
  const reopen = async () => {
    if (state?.is === "exited")
      await api.post("/api/v1/terminals", { name, ...session?.stage.wanted }, query).catch(unless(409));
    setAttempt(attempt + 1);
  };
  const closeMenu = () => {
    setMenu(false);
    if (!touchScreen) requestAnimationFrame(() => session?.panel.value || session?.focus());
  };

  const target = { token: login.value?.token ?? "", terminal: name, ...query };
  return (
    <Screen
      title="Terminal"
      fill
      heading={<Tabs terminals={terminals.data ?? []} current={name} closed={closed} onCreate={create} />}
      actions={<IconButton icon={Ellipsis} label="Terminal menu" onClick={() => setMenu(true)} />}
    >
      <Pane
        key={`${query.machine}/${name}/${attempt}`}
        options={{ target, draft, renamed }}
        session={session}
        onSession={setSession}
      >
        {session?.viewer.state.value.is === "live" ? (
          <MachineNotice />
        ) : (
          session && <ViewerNotice viewer={session.viewer} reopen={reopen} />
        )}
      </Pane>
      {menu && session && (
        <Menu
          name={name}
          session={session}
          owner={{ rename, close: () => close().catch(toastError) }}
          onClose={closeMenu}
        />
      )}
    </Screen>
  );
}

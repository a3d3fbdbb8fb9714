/** The terminal screen: the chosen machine's terminals as tabs, and the one that shows. */
import { Ellipsis } from "lucide";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, api } from "../core/api";
import { machine, machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, placeOf, type ScreenProps } from "../core/router";
import { session as login } from "../core/session";
import { stored } from "../core/stored";
import { touchScreen } from "../core/viewport";
import { askText, confirm, IconButton, Screen, toastError } from "../ui";
import { SANDBOX_NOTICE } from "../ui/status";
import { Pane } from "./pane";
import { Menu } from "./panels/menu";
import { Notice, ViewerNotice } from "./panels/notice";
import type { TerminalSession } from "./session";
import { Tabs } from "./tabs";
import type { TerminalInfo } from "./wire/protocol";

const sandboxNoticeSeen = stored("terminal.sandbox-notice-seen", false);

const show = (name: string, replace = false) => navigate(placeOf("terminal", name), { replace });
const draftOf = (name: string) => stored(`terminal.draft.${machineParam.value ?? "own"}.${name}`, "");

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
  const terminals = useResource(() => api.get<TerminalInfo[]>("/api/v1/terminals", query), [query], ["terminals."]);
  const [session, setSession] = useState<TerminalSession | null>(null);
  const [menu, setMenu] = useState(false);
  const [reopened, setReopened] = useState({ name: "", times: 0 });

  // The place's name belongs to the machine that was chosen when the user went there.
  const placeMachine = useRef(query.machine);
  const name = (placeMachine.current === query.machine && path[0]) || last.peek();
  useLayoutEffect(() => {
    placeMachine.current = query.machine;
    last.value = name;
    if (path[0] !== name) show(name, true);
  });

  const create = async () =>
    show((await api.post<TerminalInfo>("/api/v1/terminals", session?.stage.wanted ?? {}, query)).name);
  const renamed = (next: string) => {
    const draft = draftOf(name);
    if (draft.value) draftOf(next).value = draft.value;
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
    await api.delete(`/api/v1/terminals/${name}`, query).catch((error) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    show(terminals.data?.find((other) => other.name !== name)?.name ?? "main", true);
    reopen();
  };

  const reopen = () => setReopened({ name, times: reopened.times + 1 });
  const closeMenu = () => {
    setMenu(false);
    if (!touchScreen) requestAnimationFrame(() => session?.panel.value || session?.focus());
  };

  // A shell that has ended keeps its last screen until the user asks for a new one.
  const ended = terminals.data?.some((each) => each.name === name && each.exit_status !== null);
  const target = {
    token: login.value?.token ?? "",
    terminal: name,
    create: !ended || reopened.name === name,
    ...query,
  };
  return (
    <Screen
      title="Terminal"
      fill
      heading={<Tabs terminals={terminals.data ?? []} current={name} onCreate={create} />}
      actions={<IconButton icon={Ellipsis} label="Terminal menu" onClick={() => setMenu(true)} />}
    >
      <Pane
        key={`${query.machine}/${name}/${reopened.times}`}
        options={{ target, draft: draftOf(name), renamed }}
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

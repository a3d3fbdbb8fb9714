/** Watching a lease, and taking it over. */
import { ArrowLeft, CornerDownLeft, Delete, Ellipsis, Globe, Hand, RotateCw } from "lucide";
import { useEffect, useRef, useState } from "preact/hooks";
import { navigate } from "../core/router";
import type { LeaseState } from "../core/shapes.generated";
import {
  askText,
  Banner,
  Button,
  EmptyState,
  IconButton,
  List,
  Loading,
  Row,
  Screen,
  Sheet,
  SwitchRow,
  VERBATIM,
} from "../ui";
import { type Send, useLive } from "./live";
import { Picture } from "./picture";

const SMALLEST_SIDE_PX = 240;
const LARGEST_SIDE_PX = 2000;

/** The host alone, since it is what tells the user whom they are typing to. */
function shortAddress(url = ""): string {
  if (!/^https?:/.test(url)) return "";
  const { protocol, host } = new URL(url);
  return protocol === "https:" ? host : `${host} (not secure)`;
}

function Typing({ send }: { send: Send }) {
  const [text, setText] = useState("");
  const submit = (event: Event) => {
    event.preventDefault();
    if (send(text ? { type: "text", text } : { type: "key", key: "Enter" })) setText("");
  };
  return (
    <form class="browser-bar" onSubmit={submit}>
      <input
        class="input"
        aria-label="Text to type in the page"
        placeholder="Tap a field, then type here"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        {...VERBATIM}
      />
      <IconButton icon={Delete} label="Backspace" onClick={() => send({ type: "key", key: "Backspace" })} />
      {text ? (
        <Button type="submit" kind="primary">
          Type
        </Button>
      ) : (
        <IconButton type="submit" icon={CornerDownLeft} label="Enter" kind="secondary" />
      )}
    </form>
  );
}

interface OptionsProps {
  state: LeaseState;
  send: Send;
  dragging: boolean;
  setDragging(on: boolean): void;
}

function Options({ state, send, dragging, setDragging }: OptionsProps) {
  const [open, setOpen] = useState(false);
  const choose = (act: () => unknown) => () => {
    act();
    setOpen(false);
  };
  return (
    <>
      <IconButton icon={Ellipsis} label="Tabs and options" onClick={() => setOpen(true)} />
      {open && (
        <Sheet title="Tabs and options" onClose={() => setOpen(false)}>
          <List>
            {state.tabs.map(({ tab, url }) => (
              <Row
                key={tab}
                icon={Globe}
                title={shortAddress(url) || "Empty tab"}
                value={tab === state.tab ? "Showing" : undefined}
                onClick={choose(() => send({ type: "tab", tab }))}
              />
            ))}
            <Row icon={RotateCw} title="Reload" onClick={choose(() => send({ type: "go", move: "reload" }))} />
            <SwitchRow
              title="Drag instead of scrolling"
              detail="For sliders"
              checked={dragging}
              onChange={setDragging}
            />
            <SwitchRow
              title="Say yes when a page asks"
              detail="Its “Are you sure?” is otherwise declined"
              checked={state.accepts_dialogs}
              onChange={(accept) => send({ type: "accept_dialogs", accept })}
            />
          </List>
        </Sheet>
      )}
    </>
  );
}

export function Viewer({ id }: { id: string }) {
  const { state, picture, problem, send } = useLive(id);
  const [dragging, setDragging] = useState(false);
  const stage = useRef<HTMLDivElement>(null);
  const take = () => {
    const side = (pixels = 0) => Math.min(LARGEST_SIDE_PX, Math.max(SMALLEST_SIDE_PX, pixels));
    send({ type: "take", width: side(stage.current?.clientWidth), height: side(stage.current?.clientHeight) });
  };
  // Once the controls show, and for a lease that began taken over, the page is laid out for the room that is left.
  useEffect(() => {
    if (state?.taken) take();
  }, [state?.taken]);

  if (problem || !state) {
    const all = <Button onClick={() => navigate("/browser")}>Show all</Button>;
    return (
      <Screen title="Browser" back="/browser">
        {problem ? (
          <EmptyState icon={Globe} title="This browser is not open" action={all}>
            {problem}
          </EmptyState>
        ) : (
          <Loading />
        )}
      </Screen>
    );
  }

  const address = shortAddress(state.tabs.find(({ tab }) => tab === state.tab)?.url);
  const goTo = async () => {
    const url = await askText({ title: "Go to", label: "Address", action: "Go", verbatim: true });
    if (url) send({ type: "open", url });
  };
  const control = state.taken ? (
    <Button onClick={() => send({ type: "hand_back" })}>Hand back</Button>
  ) : (
    <Button kind="primary" icon={Hand} onClick={take}>
      Take over
    </Button>
  );
  return (
    <Screen title={state.profile} back="/browser" status={control} fill>
      {state.plea && (
        <div class="browser-plea">
          <Banner tone="warn">Your agent asks: {state.plea}</Banner>
        </div>
      )}
      <div class="browser-bar">
        {state.taken ? (
          <>
            <IconButton icon={ArrowLeft} label="Previous page" onClick={() => send({ type: "go", move: "back" })} />
            <Button class="browser-address" onClick={goTo}>
              {address || "Go to a site"}
            </Button>
            <Options state={state} send={send} dragging={dragging} setDragging={setDragging} />
          </>
        ) : (
          <p class="browser-address muted">{address || "No page is open"}</p>
        )}
      </div>
      <div class="browser-stage" ref={stage}>
        {picture ? <Picture source={picture} send={state.taken ? send : undefined} dragging={dragging} /> : <Loading />}
      </div>
      {state.taken && <Typing send={send} />}
    </Screen>
  );
}

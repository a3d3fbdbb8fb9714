/** The first screen: trades a one-time code, from a link or typed, for this device's token. */
import { useEffect, useState } from "preact/hooks";
import { api, messageOf } from "../core/api";
import { navigate } from "../core/router";
import { beginSession, endedBecause, session } from "../core/session";
import type { Paired } from "../core/shapes.generated";
import { settle } from "../core/startup";
import { Banner, Button, Field, Form, Spinner } from "../ui";
import { SignOn } from "./sign-on";

const SYSTEMS = { iPhone: /iPhone/, iPad: /iPad/, Android: /Android/, Mac: /Mac/, Windows: /Windows/, Linux: /Linux/ };
const BROWSERS = { Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrome|CriOS/, Safari: /Safari/ };

function deviceName(): string {
  const find = (names: Record<string, RegExp>) =>
    Object.keys(names).find((name) => names[name]?.test(navigator.userAgent));
  const installed = matchMedia("(display-mode: standalone)").matches;
  return `${installed ? "App" : (find(BROWSERS) ?? "Browser")} on ${find(SYSTEMS) ?? "this device"}`;
}

async function pair(typed: string): Promise<void> {
  // People paste the whole link as often as they type the code.
  const code = (typed.split("#pair=").pop() ?? "").trim();
  const replaces = session.value?.token;
  const pairing = { code, device_name: deviceName(), replaces };
  const { token, user, device } = await api.post<Paired>("/api/v1/pair", pairing);
  beginSession({ token, user, device });
  if (location.hash.startsWith("#pair=")) navigate("/", { replace: true });
  if (replaces) location.reload();
}

export function Pairing({ linkCode }: { linkCode?: string }) {
  const [code, setCode] = useState(linkCode ?? "");
  // A link must not silently move a paired device into someone else's machine.
  const [following, setFollowing] = useState(!!linkCode && !session.value);
  const [problem, setProblem] = useState("");
  useEffect(() => {
    document.title = "Pair · roost";
    if (!following || !linkCode) return settle();
    pair(linkCode).catch((error) => {
      setProblem(messageOf(error));
      setFollowing(false);
    });
  }, [following, linkCode]);
  const submit = () => {
    setProblem("");
    return pair(code);
  };
  const notice = problem || endedBecause.value;
  return (
    <main class="pairing">
      <div class="pairing-card stack">
        <img src="/icon.svg" alt="" width={72} height={72} />
        <div class="pairing-words">
          <h1>Welcome to roost</h1>
          <p class="muted">Pair this device to reach your machine, its terminals and its agent.</p>
        </div>
        {following ? (
          <Spinner label="Pairing" />
        ) : (
          <Form submit="Pair this device" onSubmit={submit}>
            {notice && <Banner tone="danger">{notice}</Banner>}
            {session.value && (
              <Banner tone="warn">
                This device is already paired as {session.value.user.name}. Pairing again signs that out.
              </Banner>
            )}
            <Field label="Pairing code" value={code} onValue={setCode} verbatim required />
          </Form>
        )}
        {!session.value && !following && <SignOn deviceName={deviceName()} />}
        {session.value ? (
          <Button kind="quiet" onClick={() => navigate("/", { replace: true })}>
            Continue as {session.value.user.name}
          </Button>
        ) : (
          <p class="pairing-help muted small">
            Get a code from <b>Settings › Devices</b> on a paired device, or run <code>roost pair NAME</code> on the
            server.
          </p>
        )}
      </div>
    </main>
  );
}

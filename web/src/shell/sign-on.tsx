/** Single sign-on, on servers that have it: off to the team's issuer, and back here with its code. */
import { useEffect, useState } from "preact/hooks";
import { api, messageOf } from "../core/api";
import { beginSession } from "../core/session";
import type { Paired, SignOnOffer, SignOnStart } from "../core/shapes.generated";
import { stored } from "../core/stored";
import { Banner, Button } from "../ui";

const SIGN_ON = "/api/v1/sign-on";
const started = stored<{ state: string; secret: string } | null>("sign-on", null);

async function start(): Promise<void> {
  const { url, state, secret } = await api.post<SignOnStart>(`${SIGN_ON}/start`);
  started.value = { state, secret };
  location.assign(url);
}

async function finish(answer: URLSearchParams, deviceName: string): Promise<void> {
  const own = started.value;
  started.value = null;
  history.replaceState(null, "", "/");
  // A link from someone else must not sign this device in to their account.
  if (own?.state !== answer.get("state")) throw new Error("That sign-in did not start on this device. Try again.");
  const code = answer.get("code");
  if (!code) throw new Error(`The issuer did not sign you in (${answer.get("error")}).`);
  beginSession(await api.post<Paired>(`${SIGN_ON}/finish`, { code, secret: own?.secret, device_name: deviceName }));
}

export function SignOn({ deviceName }: { deviceName: string }) {
  const [available, setAvailable] = useState(false);
  const [problem, setProblem] = useState("");
  useEffect(() => {
    const answer = new URLSearchParams(location.search);
    if (answer.has("state")) finish(answer, deviceName).catch((error) => setProblem(messageOf(error)));
    api.get<SignOnOffer>(SIGN_ON).then(
      (offer) => setAvailable(offer.available),
      () => setAvailable(false),
    );
  }, [deviceName]);
  return (
    <>
      {problem && <Banner tone="danger">{problem}</Banner>}
      {available && (
        <Button wide onClick={start}>
          Sign in with your team's account
        </Button>
      )}
    </>
  );
}

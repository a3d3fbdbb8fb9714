/** A service's log, live while the machine is awake. Looking at it neither wakes the machine nor keeps it up. */
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { api, withQuery } from "../core/api";
import { machine as chosen } from "../core/machines";
import { session } from "../core/session";
import type { ServerSends } from "../core/shapes.generated";
import { LastingSocket } from "../core/socket";
import { Banner, Button, Section } from "../ui";
import "./printed.css";

type Message = ServerSends["/api/v1/services/{name}/log/live"];

const LINES = 500;
const KEPT_CHARACTERS = 200_000;
const AT_END_PX = 24;

/** `path` is null while there is nothing to follow, and the text then stays. */
function useLog(path: string | null): [text: string, problem: string] {
  const [text, setText] = useState("");
  const [problem, setProblem] = useState("");
  useEffect(() => {
    if (!path) return;
    let kept = "";
    const socket: LastingSocket = new LastingSocket(path, {
      opened() {
        kept = ""; // Each socket starts with the last lines.
        socket.send({ type: "auth", token: session.peek()?.token });
        socket.send({ type: "ping" });
      },
      received(data) {
        const message: Message = JSON.parse(data as string);
        if (message.type === "error") return setProblem(message.message);
        setProblem("");
        kept = (kept + message.text).slice(-KEPT_CHARACTERS);
        if (kept) setText(kept);
      },
      lost: () => undefined,
    });
    return () => socket.close();
  }, [path]);
  return [text, problem];
}

export function ServiceLog({ url, machine }: { url: string; machine?: string }) {
  const awake = chosen.value?.state === "awake";
  const [text, problem] = useLog(awake ? withQuery(`${url}/log/live`, { machine, lines: LINES }) : null);
  const frame = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (frame.current && following.current) frame.current.scrollTop = frame.current.scrollHeight;
  }, [text]);
  const onScroll = ({ currentTarget: { scrollHeight, scrollTop, clientHeight } }: { currentTarget: HTMLElement }) => {
    following.current = scrollHeight - scrollTop - clientHeight < AT_END_PX;
  };
  const wake = <Button onClick={() => api.post("/api/v1/machine/wake", undefined, { machine })}>Wake</Button>;
  return (
    <Section title="Log">
      {!awake && <Banner action={wake}>The log is in the machine, which is not awake.</Banner>}
      {awake && problem && <Banner tone="warn">{problem}</Banner>}
      {text && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        <pre class="card mono printed" role="log" aria-live="off" ref={frame} tabIndex={0} onScroll={onScroll}>
          {text}
        </pre>
      )}
    </Section>
  );
}

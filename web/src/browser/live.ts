/** The socket of one lease: its state and pictures come in, and the user's input goes out. */
import { useEffect, useRef, useState } from "preact/hooks";
import { session } from "../core/session";
import type { LeaseState, ServerReceives, ServerSends } from "../core/shapes.generated";
import { LastingSocket } from "../core/socket";
import { toast } from "../ui";

type Socket = "/api/v1/browser/leases/{id}/screen";

/** Places and distances are fractions of the picture. */
export type Input = ServerReceives[Socket];

/** Returns whether it left. */
export type Send = (input: Input) => boolean;

export function useLive(id: string) {
  const [state, setState] = useState<LeaseState>();
  const [picture, setPicture] = useState("");
  const [problem, setProblem] = useState("");
  const socket = useRef<LastingSocket | null>(null);

  useEffect(() => {
    const live: LastingSocket = new LastingSocket(`/api/v1/browser/leases/${encodeURIComponent(id)}/screen`, {
      opened: () => live.send({ type: "auth", token: session.peek()?.token }),
      received: (data) => {
        if (typeof data !== "string") return setPicture(URL.createObjectURL(new Blob([data], { type: "image/jpeg" })));
        const message: ServerSends[Socket] = JSON.parse(data);
        if (message.type === "state") setState(message);
        if (message.type === "note") toast(message.text);
        if (message.type === "error") {
          setProblem(message.code === "not_found" ? "It was released, or it expired." : message.message);
          live.close();
        }
      },
      lost: () => undefined,
    });
    socket.current = live;
    return () => live.close();
  }, [id]);
  useEffect(() => () => URL.revokeObjectURL(picture), [picture]);

  const send: Send = (input) => {
    const sent = socket.current?.send(input) ?? false;
    if (!sent) toast("Not connected. Try again in a moment.", { tone: "danger" });
    return sent;
  };
  return { state, picture, problem, send };
}

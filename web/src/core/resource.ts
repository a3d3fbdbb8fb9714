/** Loads something for a screen, and loads it again when it may have changed. */
import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { feedEpoch, onFeed } from "./feed";

export interface Resource<T> {
  /** The last good value; it stays while a reload runs or fails. */
  data: T | undefined;
  error: unknown;
  reload(): Promise<void>;
}

/** Loads when `inputs` change, after each reconnection, and on each feed event named in `refreshOn`. */
export function useResource<T>(load: () => Promise<T>, inputs: unknown[] = [], refreshOn: string[] = []): Resource<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; data?: T; error?: unknown }>({ key });
  const latest = useRef({ load, started: 0 });
  latest.current.load = load;

  const reload = useCallback(async () => {
    const attempt = ++latest.current.started;
    try {
      const data = await latest.current.load();
      if (attempt === latest.current.started) setState({ key, data });
    } catch (error) {
      if (attempt === latest.current.started) setState((old) => (old.key === key ? { ...old, error } : { key, error }));
    }
  }, [key]);

  const events = refreshOn.join(" ");
  useEffect(() => {
    const stops = events ? events.split(" ").map((type) => onFeed(type, reload)) : [];
    stops.push(feedEpoch.subscribe(reload));
    return () => {
      for (const stop of stops) stop();
    };
  }, [reload, events]);

  const current = state.key === key ? state : undefined;
  return { data: current?.data, error: current?.error, reload };
}

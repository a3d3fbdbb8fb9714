/** Loads something for a screen, and loads it again when it may have changed. */
import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { notingPaths } from "./api";
import { followPaths } from "./feed";

export interface Resource<T> {
  /** The last good value; it stays while a reload runs or fails. */
  data: T | undefined;
  error: unknown;
  reload(): Promise<void>;
}

/**
 * Loads when `inputs` change, after each reconnection, and when the feed says that a part of the API has changed from
 * which `load` asked for something before its first `await`.
 *
 * With `live` off, only `inputs` and `reload` load it. That is for what the user decides on, which must stay as they
 * read it, and for a POST, which the feed reports as a change.
 */
export function useResource<T>(load: () => Promise<T>, inputs: unknown[] = [], { live = true } = {}): Resource<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; data?: T; error?: unknown }>({ key });
  const latest = useRef({ load, started: 0, paths: [] as string[] });
  latest.current.load = load;

  const reload = useCallback(async () => {
    const attempt = ++latest.current.started;
    try {
      latest.current.paths = [];
      const data = await notingPaths(latest.current.paths, latest.current.load);
      if (attempt === latest.current.started) setState({ key, data });
    } catch (error) {
      if (attempt === latest.current.started) setState((old) => (old.key === key ? { ...old, error } : { key, error }));
    }
  }, [key]);

  useEffect(() => (live ? followPaths(() => latest.current.paths, reload) : void reload()), [reload]);

  const current = state.key === key ? state : undefined;
  return { data: current?.data, error: current?.error, reload };
}

/** A log that is read newest first, a page at a time. */
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { useResource } from "../core/resource";
import { Button, List, Loaded } from "../ui";

const PAGE_ENTRIES = 100;

interface PagedProps<T> {
  /** A route that takes `?before=ID`. */
  url: string;
  empty: ComponentChildren;
  children(entry: T): ComponentChildren;
}

export function Paged<T extends { id: number }>({ before, ...props }: PagedProps<T> & { before?: number }) {
  const page = useResource(() => api.get<T[]>(props.url, { before }), [before]);
  const [next, setNext] = useState<number>();
  return (
    <Loaded resource={page}>
      {(entries) => (
        <>
          {!entries.length && !before && props.empty}
          <List>{entries.filter(({ id }) => !next || id >= next).map(props.children)}</List>
          {next && <Paged {...props} before={next} />}
          {!next && entries.length >= PAGE_ENTRIES && (
            <Button onClick={() => setNext(entries.at(-1)?.id)}>Show older</Button>
          )}
        </>
      )}
    </Loaded>
  );
}

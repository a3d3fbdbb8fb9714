/** What shows at a place with `?machine=`, until that machine is the chosen one. */
import { useLayoutEffect } from "preact/hooks";
import { api } from "../core/api";
import { choose, machines } from "../core/machines";
import { useResource } from "../core/resource";
import { navigate, place } from "../core/router";
import type { MachineView } from "../core/shapes.generated";
import { Loaded, Loading, Screen } from "../ui";

/** The server is asked about one that the list lacks, since a page that was in the background has an old list. */
export function MachineLink({ title, machine }: { title: string; machine: string }) {
  const found = useResource(
    async () =>
      machines.peek().find(({ id }) => id === machine) ?? api.get<MachineView>("/api/v1/machine", { machine }),
    [machine],
  );
  useLayoutEffect(() => {
    if (!found.data) return;
    choose(found.data);
    navigate(place.peek(), { replace: true });
  }, [found.data]);
  return (
    <Screen title={title}>
      <Loaded resource={found}>{() => <Loading />}</Loaded>
    </Screen>
  );
}

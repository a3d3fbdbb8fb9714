/** Chooses what the page is: a shared terminal, the pairing screen, or the paired app. */
import { Compass, Lock } from "lucide";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { api } from "../core/api";
import { connectFeed, followAnswer, refusal } from "../core/feed";
import { followMachines, inMachine, machine } from "../core/machines";
import { fragment, navigate, place, placeQuery, segments } from "../core/router";
import { session } from "../core/session";
import type { UserView } from "../core/shapes.generated";
import { settle } from "../core/startup";
import { stored } from "../core/stored";
import { EmptyState, Screen } from "../ui";
import { Questions } from "../ui/sheet";
import { Toasts, toast } from "../ui/toast";
import { AREAS, type Area, BACKGROUND } from "./areas";
import { Lazy } from "./lazy";
import { MachineLink } from "./machine-link";
import { Navigation } from "./navigation";
import { Pairing } from "./pairing";

const lastPlace = stored("place", "/terminal");
const loadShared = () => import("../terminal/shared");

/** Learns of changes to the user, and gives the server a time zone for schedules if it has none. */
async function takeUser(user: UserView): Promise<void> {
  if (session.value?.user.id === user.id) session.value = { ...session.value, user };
  if (!user.time_zone) await api.patch("/api/v1/me", { time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
}

/** A browser remembers a failed import until the page is loaded again. */
function offerReload(): void {
  const action = { label: "Reload", run: () => location.reload() };
  toast("A part of the app could not be fetched. Check your connection.", { tone: "danger", action });
}

function startBackground(): () => void {
  const shown = () => inMachine(machine.value?.id, place.value);
  const stops = [connectFeed(shown), followMachines(), followAnswer("/api/v1/me", takeUser)];
  const started = BACKGROUND.map((load) => load().then(({ start }) => start(), offerReload));
  return () => {
    for (const stop of stops) stop();
    for (const work of started) work.then((stop) => stop?.());
  };
}

function AreaScreen({ area, path }: { area: Area; path: string[] }) {
  if (refusal.value) {
    return (
      <Screen title={area.label}>
        <EmptyState icon={Lock} title="No access">
          {refusal.value}
        </EmptyState>
      </Screen>
    );
  }
  const linked = placeQuery.value.get("machine");
  if (linked !== null) return <MachineLink title={area.label} machine={linked} />;
  if (!area.needsFiles || machine.value?.abilities.files !== false) {
    return <Lazy title={area.label} load={area.load} props={{ path }} />;
  }
  return (
    <Screen title={area.label}>
      <EmptyState icon={area.icon} title={`${machine.value.name} offers only a terminal`}>
        Tap its name above to choose another machine.
      </EmptyState>
    </Screen>
  );
}

function Paired() {
  useEffect(startBackground, []);
  const [id, ...path] = segments.value;
  const area = AREAS.find((each) => each.id === id);
  useLayoutEffect(() => {
    if (!id) navigate(lastPlace.value, { replace: true });
    else if (area && !placeQuery.value.has("machine")) lastPlace.value = place.value;
    if (id && id !== "terminal") settle();
  });
  return (
    <div class="shell">
      {area && <AreaScreen key={area.id} area={area} path={path} />}
      {id && !area && (
        <Screen title="Not found">
          <EmptyState icon={Compass} title="There is nothing here">
            The link may be mistyped. Choose a place from the navigation.
          </EmptyState>
        </Screen>
      )}
      <Navigation current={area} />
    </div>
  );
}

function Page() {
  const link = new URLSearchParams(fragment.value.startsWith("/") ? "" : fragment.value);
  const share = link.get("share");
  const code = link.get("pair") ?? undefined;
  if (share) return <Lazy key={share} title="Shared terminal" load={loadShared} props={{ token: share }} />;
  if (code || !session.value) return <Pairing key={code} linkCode={code} />;
  return <Paired key={session.value.token} />;
}

export function App() {
  return (
    <>
      <Page />
      <Questions />
      <Toasts />
    </>
  );
}

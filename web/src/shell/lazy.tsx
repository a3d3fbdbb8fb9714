/** Shows a screen whose code is loaded on first use, and contains its failures. */
import type { ComponentType } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { ErrorState, Loading, Screen } from "../ui";

type Loader<P> = () => Promise<{ default: ComponentType<P> }>;

const loaded = new WeakMap<object, unknown>();

/** Give it a `key`, so that each screen has its own state. */
export function Lazy<P extends object>({ title, load, props }: { title: string; load: Loader<P>; props: P }) {
  const [View, setView] = useState(() => loaded.get(load) as ComponentType<P> | undefined);
  const [missing, setMissing] = useState(false);
  const [crash] = useErrorBoundary((error) => console.error(error));
  useEffect(() => {
    load().then(
      (module) => {
        loaded.set(load, module.default);
        setView(() => module.default);
      },
      () => setMissing(true),
    );
  }, [load]);
  if (View && !crash) return <View {...props} />;
  const problem = missing ? "This part of the app could not be fetched. Check your connection." : crash;
  return (
    <Screen title={title}>
      {problem ? <ErrorState error={problem} retry={() => location.reload()} /> : <Loading />}
    </Screen>
  );
}

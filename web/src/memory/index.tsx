/** The memory screen. */
import { Screen } from "../ui";

export default function MemoryScreen() {
  return <Screen title="Memory" />;
}

/** The terminal screen. */
import { Screen } from "../ui";

export default function TerminalScreen() {
  return <Screen title="Terminal" />;
}

/** The settings screen. */
import { Screen } from "../ui";

export default function SettingsScreen() {
  return <Screen title="Settings" />;
}

/** The browser screen. */
import { Screen } from "../ui";

export default function BrowserScreen() {
  return <Screen title="Browser" />;
}

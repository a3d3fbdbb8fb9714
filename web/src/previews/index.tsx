/** The previews screen. */
import { Screen } from "../ui";

export default function PreviewsScreen() {
  return <Screen title="Previews" />;
}

/** The page behind a share link. */
import { Screen } from "../ui";

export default function SharedTerminal(_: { token: string }) {
  return <Screen title="Shared terminal" />;
}

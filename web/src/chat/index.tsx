/** The chat screen. */
import { Screen } from "../ui";

export default function ChatScreen() {
  return <Screen title="Chat" />;
}

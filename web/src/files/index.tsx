/** The files screen. */
import { Screen } from "../ui";

export default function FilesScreen() {
  return <Screen title="Files" />;
}

/** The approvals screen. */
import { Screen } from "../ui";

export default function ApprovalsScreen() {
  return <Screen title="Approvals" />;
}

/** Replacing or removing a machine's disk, which the server refuses while that would lose something for good. */
import { ApiError, type Query } from "../core/api";
import { confirm } from "./sheet";

const LOSSES: Record<string, [title: string, override: string]> = {
  memory_unsaved: ["Lose unsaved memory?", "discard_memory"],
  work_unmerged: ["Lose unmerged work?", "discard_work"],
  no_undo: ["Go on with no way back?", "no_checkpoint"],
};

/** Runs `act` and, if something would be lost, asks before running it again. False if the person says no. */
export async function askingOnLoss(
  verb: string,
  act: (query: Query) => Promise<unknown>,
  agreed: Query = {},
): Promise<boolean> {
  try {
    await act(agreed);
    return true;
  } catch (error) {
    const loss = error instanceof ApiError && LOSSES[error.code];
    if (!loss) throw error;
    const [title, override] = loss;
    if (!(await confirm({ title, body: error.message, action: `${verb} anyway`, danger: true }))) return false;
    return askingOnLoss(verb, act, { ...agreed, [override]: true });
  }
}

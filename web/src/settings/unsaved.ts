/** Replacing a machine's disk, which the server refuses while it holds memory that cannot be saved. */
import { ApiError, type Query } from "../core/api";
import { confirm } from "../ui";

/** Runs `act` and, if memory would be lost, asks before running it again. False if the person says no. */
export async function savingMemory(verb: string, act: (query: Query) => Promise<unknown>): Promise<boolean> {
  try {
    await act({});
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "memory_unsaved")) throw error;
    const question = { title: "Lose unsaved memory?", body: error.message, action: `${verb} anyway`, danger: true };
    if (!(await confirm(question))) return false;
    await act({ discard_memory: true });
  }
  return true;
}

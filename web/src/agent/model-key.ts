/** Whether this user has a model key to use. */
import { signal } from "@preact/signals";
import { api } from "../core/api";
import type { ModelKeyStatus } from "../core/shapes.generated";

export const modelKey = signal<ModelKeyStatus | undefined>(undefined);

export async function reloadModelKey(): Promise<void> {
  modelKey.value = await api.get<ModelKeyStatus>("/api/v1/model-key");
}

/** Of the server's stored key, or of the user's own. Empty where there is none. */
export function modelKeyVersion(shared: boolean): string {
  return modelKey.peek()?.[shared ? "server_version" : "own_version"] ?? "";
}

/** The route of the server's key, or of the user's own. */
export function modelKeyUrl(shared: boolean): string {
  return shared ? "/api/v1/admin/model-key" : "/api/v1/model-key";
}

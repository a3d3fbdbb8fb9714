/** Where models are served: the routes, and the words for each wire format. */
import { api } from "../core/api";
import type { ProviderInfo } from "../core/shapes.generated";

export const FORMATS: Record<ProviderInfo["api"], string> = {
  openai: "OpenAI Chat Completions",
  "openai-responses": "OpenAI Responses",
  anthropic: "Anthropic Messages",
  gemini: "Gemini",
};

export function fetchProviders(): Promise<ProviderInfo[]> {
  return api.get<ProviderInfo[]>("/api/v1/providers");
}

export function providerUrl(name: string, shared: boolean): string {
  return `/api/v1${shared ? "/admin" : ""}/providers/${encodeURIComponent(name)}`;
}

/** Opens a port of a machine in a tab of its own. */
import { api } from "../core/api";
import type { PreviewLink } from "../core/shapes.generated";
import { toast } from "../ui/toast";

function openTab(url: string): boolean {
  const tab = window.open(url, "_blank");
  // The `noopener` feature would do this too, but then a blocked tab could not be told from an opened one.
  if (tab) tab.opener = null;
  return tab !== null;
}

export async function openPreview(machine: string | undefined, port: number, path = "/"): Promise<void> {
  const { url } = await api.post<PreviewLink>("/api/v1/previews", { port, path }, { machine });
  openLink(url, port);
}

export function openLink(url: string, port: number): void {
  // After a slow answer, a browser no longer counts the tap that asked, and needs another.
  if (!openTab(url)) toast(`Port ${port} is ready`, { action: { label: "Open", run: () => openTab(url) } });
}

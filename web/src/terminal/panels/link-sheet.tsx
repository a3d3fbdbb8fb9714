/** Shows where a tapped link really leads before opening it. The machine's own ports open as previews. */
import { AppWindow, Copy, ExternalLink } from "lucide";
import { api } from "../../core/api";
import { copyText } from "../../core/clipboard";
import { Button, Icon, Sheet, toast } from "../../ui";
import type { Target } from "../wire/viewer";

const LOCAL_HOSTS = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];

async function openPreview({ port, pathname, search }: URL, machine?: string): Promise<void> {
  // A window opened after waiting for the ticket would count as a pop-up.
  const tab = window.open();
  if (!tab) throw new Error("The browser blocked the new tab. Allow pop-ups for roost.");
  tab.opener = null;
  try {
    const body = { port: Number(port || 80), path: pathname + search };
    tab.location.href = (await api.post<{ url: string }>("/api/v1/previews", body, { machine })).url;
  } catch (error) {
    tab.close();
    throw error;
  }
}

export function LinkSheet({ url, target, onClose }: { url: string; target: Target; onClose(): void }) {
  const address = new URL(url);
  const copy = async () => {
    await copyText(url);
    onClose();
    toast("Copied");
  };
  return (
    <Sheet title={address.host} onClose={onClose}>
      <p class="card mono small">{url}</p>
      {!target.shared && address.protocol === "http:" && LOCAL_HOSTS.includes(address.hostname) ? (
        <Button kind="primary" icon={AppWindow} wide onClick={() => openPreview(address, target.machine).then(onClose)}>
          Open preview
        </Button>
      ) : (
        <a
          class="button button-primary button-wide"
          href={url}
          target="_blank"
          rel="noopener noreferrer"
          onClick={onClose}
        >
          <Icon of={ExternalLink} />
          Open link
        </a>
      )}
      <Button icon={Copy} wide onClick={copy}>
        Copy link
      </Button>
    </Sheet>
  );
}

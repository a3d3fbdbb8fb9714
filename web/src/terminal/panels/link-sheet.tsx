/** Shows where a tapped link really leads before opening it. The machine's own ports open as previews. */
import { AppWindow, Copy, ExternalLink } from "lucide";
import { copyText } from "../../core/clipboard";
import { openPreview } from "../../previews/open";
import { Button, Icon, Sheet, toast } from "../../ui";
import type { Target } from "../wire/viewer";

const LOCAL_HOSTS = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];

export function LinkSheet({ url, target, onClose }: { url: string; target: Target; onClose(): void }) {
  const address = new URL(url);
  const copy = async () => {
    await copyText(url);
    onClose();
    toast("Copied");
  };
  const preview = async (machine?: string) => {
    await openPreview(machine, Number(address.port || 80), address.pathname + address.search + address.hash);
    onClose();
  };
  return (
    <Sheet title={address.host} onClose={onClose}>
      <p class="card mono small">{url}</p>
      {!target.shared && address.protocol === "http:" && LOCAL_HOSTS.includes(address.hostname) ? (
        <Button kind="primary" icon={AppWindow} wide onClick={() => preview(target.machine)}>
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

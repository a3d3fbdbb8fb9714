/** A one-time pairing code: to scan, to type, or to send as a link. */
import { formatRelative } from "../core/format";
import type { PairingCode } from "../core/shapes.generated";
import { Banner, Sheet } from "../ui";
import { Copyable } from "../ui/editing";
import { QrCode } from "../ui/qr";

export function PairingSheet({ title, code, onClose }: { title: string; code: PairingCode; onClose(): void }) {
  const local = /^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(code.url).hostname);
  return (
    <Sheet title={title} onClose={onClose}>
      {local && (
        <Banner tone="warn">
          This address works only on the server itself. For a phone, start roost with <code>--public-url</code>.
        </Banner>
      )}
      <QrCode text={code.url} label="QR code of the pairing link" />
      <p class="pairing-code">{code.code}</p>
      <p class="muted small">
        Scan it, or type the code in the installed app. It works once, and expires {formatRelative(code.expires_at)}.
      </p>
      <Copyable text={code.url} label="Copy the link" />
    </Sheet>
  );
}

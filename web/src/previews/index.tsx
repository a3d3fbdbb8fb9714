/** The previews screen: the ports that listen in the machine, a way to open any other, and the shared links. */
import { AppWindow, ExternalLink, Share2 } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../core/api";
import { machineParam } from "../core/machines";
import { useResource } from "../core/resource";
import type { ScreenProps } from "../core/router";
import type { PortList, PreviewShareView } from "../core/shapes.generated";
import { askText, Button, EmptyState, Icon, IconButton, List, Loaded, Row, Screen, Section } from "../ui";
import { openPreview } from "./open";
import { LinkSheet, Links, NewLinkSheet, SHARES } from "./shares";
import { VisitScreen } from "./visit";

/** `3000`, `:3000/docs` and a pasted `http://localhost:3000/docs` all do. */
const ADDRESS = /^(?:(?:http:\/\/)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])?:)?(\d{1,5})([/?#].*)?$/i;

async function openAddress(text: string): Promise<void> {
  const [, digits, rest = ""] = ADDRESS.exec(text) ?? [];
  const port = Number(digits);
  if (!(port >= 1 && port <= 65_535)) throw new Error("Give a port from 1 to 65535, such as 3000 or 3000/docs.");
  await openPreview(machineParam.value, port, rest.startsWith("/") ? rest : `/${rest}`);
}

function askForAddress(): void {
  const hint = "Such as 3000, or http://localhost:3000/docs.";
  askText({ title: "Open a port", label: "Port or address", action: "Open", hint, verbatim: true, apply: openAddress });
}

export default function PreviewsScreen({ path: [kind, token] }: ScreenProps) {
  return kind === "shared" && token ? <VisitScreen token={token} /> : <OwnPreviews key={machineParam.value ?? ""} />;
}

function OwnPreviews() {
  const machine = machineParam.value;
  const listening = useResource(() => api.get<PortList>("/api/v1/ports", { machine }), [machine]);
  const links = useResource(() => api.get<PreviewShareView[]>(SHARES));
  const [sharing, setSharing] = useState<string | null>(null);
  const [shown, setShown] = useState<PreviewShareView | null>(null);
  const showNew = (share: PreviewShareView) => {
    setSharing(null);
    setShown(share);
  };
  const other = (
    <div class="stack">
      <Button onClick={askForAddress}>Open a port by number</Button>
      <Button onClick={() => setSharing("")}>Share a port by number</Button>
    </div>
  );
  return (
    <Screen title="Previews">
      <Loaded resource={listening}>
        {({ ports }) =>
          ports.length === 0 ? (
            <EmptyState icon={AppWindow} title="Nothing is listening" action={other}>
              Start a web server in the terminal, such as <code>python3 -m http.server</code>, and it shows up here.
            </EmptyState>
          ) : (
            <>
              <Section
                title="Listening now"
                note="Only you can open these, unless you share one. Opening one wakes the machine."
              >
                <List>
                  {ports.map(({ port, program }) => (
                    <Row
                      key={port}
                      icon={AppWindow}
                      title={`Port ${port}`}
                      detail={program}
                      value={<Icon of={ExternalLink} size={18} />}
                      onClick={() => openPreview(machine, port)}
                      actions={
                        <IconButton icon={Share2} label={`Share ${port}`} onClick={() => setSharing(`${port}`)} />
                      }
                    />
                  ))}
                </List>
              </Section>
              {other}
            </>
          )
        }
      </Loaded>
      <Loaded resource={links}>{(all) => all.length > 0 && <Links shares={all} onShow={setShown} />}</Loaded>
      {sharing !== null && (
        <NewLinkSheet
          machine={machine}
          port={sharing}
          mayBePublic={listening.data?.public_links === true}
          onMade={showNew}
          onClose={() => setSharing(null)}
        />
      )}
      {shown && <LinkSheet share={shown} onClose={() => setShown(null)} />}
    </Screen>
  );
}

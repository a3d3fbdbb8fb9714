/** What can be done with the terminal that shows. */
import {
  ALargeSmall,
  AudioLines,
  Minus,
  Paperclip,
  Pencil,
  PencilLine,
  Plus,
  Search,
  Share2,
  Trash2,
  Zap,
} from "lucide";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { touchScreen } from "../../core/viewport";
import { IconButton, List, Row, Sheet, SwitchRow } from "../../ui";
import { fontSize, screenReader, setFontSize } from "../screen/appearance";
import type { TerminalSession } from "../session";
import { chooseAndAttach } from "./attach";
import { SnippetsSheet } from "./snippets";

interface MenuProps {
  name: string;
  session: TerminalSession;
  /** What only the terminal's owner may do. */
  owner?: { rename(): Promise<void>; close(): Promise<void> };
  onClose(): void;
}

export function Menu({ name, session, owner, onClose }: MenuProps) {
  const [next, setNext] = useState<ComponentChildren>(null);
  if (next) return <>{next}</>;
  const leaving = (act: () => unknown) => () => {
    onClose();
    return act();
  };
  const share = async () => {
    const { default: SharesSheet } = await import("./shares");
    setNext(<SharesSheet name={name} onClose={onClose} />);
  };
  const writable = !session.viewer.readOnly.value;
  const { cols, rows } = session.display.current;
  return (
    <Sheet title={name} onClose={onClose}>
      {session.viewer.title.value && <p class="term-menu-title muted small truncate">{session.viewer.title}</p>}
      <List>
        <Row icon={Search} title="Find" onClick={leaving(() => (session.panel.value = "search"))} />
        {writable && !touchScreen && (
          <Row icon={PencilLine} title="Composer" onClick={leaving(() => (session.panel.value = "composer"))} />
        )}
        {writable && touchScreen && (
          <Row icon={Zap} title="Snippets" onClick={() => setNext(<SnippetsSheet onClose={onClose} />)} />
        )}
        <Row
          icon={ALargeSmall}
          title="Text size"
          detail={`${cols} columns, ${rows} rows`}
          actions={
            <>
              <IconButton icon={Minus} label="Smaller text" onClick={() => setFontSize(fontSize.value - 1)} />
              <output aria-label="Text size">{fontSize}</output>
              <IconButton icon={Plus} label="Larger text" onClick={() => setFontSize(fontSize.value + 1)} />
            </>
          }
        />
        <SwitchRow
          icon={AudioLines}
          title="Screen reader support"
          checked={screenReader.value}
          onChange={(on) => (screenReader.value = on)}
        />
      </List>
      {owner && (
        <List>
          <Row icon={Paperclip} title="Upload a file" onClick={leaving(() => chooseAndAttach(session))} />
          <Row icon={Share2} title="Share" onClick={share} />
          <Row icon={Pencil} title="Rename" onClick={leaving(owner.rename)} />
          <Row icon={Trash2} title="Close terminal" danger onClick={leaving(owner.close)} />
        </List>
      )}
    </Sheet>
  );
}

/** The strip of a machine's terminals. */
import { Plus } from "lucide";
import { useEffect, useRef } from "preact/hooks";
import { placeOf } from "../core/router";
import type { TerminalInfo } from "../core/shapes.generated";
import { IconButton } from "../ui";

interface TabsProps {
  terminals: TerminalInfo[];
  current: string;
  /** Whether the current one was closed, and only its last screen still shows. */
  closed: boolean;
  onCreate(): Promise<void>;
}

export function Tabs({ terminals, current, closed, onCreate }: TabsProps) {
  const strip = useRef<HTMLElement>(null);
  // The list learns of a terminal a moment after attaching has made it.
  const listed = terminals.some(({ name }) => name === current);
  const tabs = listed ? terminals : [...terminals, { name: current, title: "", exit_status: closed ? 0 : null }];
  useEffect(() => {
    strip.current?.querySelector("[aria-current]")?.scrollIntoView({ inline: "nearest", block: "nearest" });
  }, [current, tabs.length]);
  return (
    <div class="term-tabs">
      <nav ref={strip} aria-label="Terminals">
        {tabs.map(({ name, title, exit_status }) => (
          <a
            key={name}
            class="term-tab"
            href={`#${placeOf("terminal", name)}`}
            aria-current={name === current ? "page" : undefined}
          >
            <span class="term-tab-face">
              {name}
              {exit_status !== null ? (
                <small>{listed || name !== current ? "ended" : "closed"}</small>
              ) : (
                title && <small class="term-tab-title truncate">{title}</small>
              )}
            </span>
          </a>
        ))}
      </nav>
      <IconButton icon={Plus} label="New terminal" onClick={onCreate} />
    </div>
  );
}

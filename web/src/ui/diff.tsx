/** Changed lines: of one edit, or of a patch from git. */
import { diffLines } from "diff";
import { useMemo, useState } from "preact/hooks";
import { reveal } from "../core/reveal";
import { Button } from "./button";
import "./diff.css";

const LINES_AT_FIRST = 300;
const DIFF_LIMIT_MS = 100;

interface Line {
  sign: "+" | "-" | " " | "@";
  text: string;
}

function signed(sign: Line["sign"], text: string): Line[] {
  const lines = text ? text.replace(/\n$/, "").split("\n") : [];
  return lines.map((line) => ({ sign, text: line }));
}

export function editLines(before: string, after: string): Line[] {
  const changes = diffLines(before, after, { timeout: DIFF_LIMIT_MS, ignoreNewlineAtEof: true });
  if (!changes) return [...signed("-", before), ...signed("+", after)];
  return changes.flatMap(({ added, removed, value }) => signed(added ? "+" : removed ? "-" : " ", value));
}

/** A patch may have been cut short anywhere, so it is read line by line and never checked against its counts. */
export function patchLines(patch: string): Line[] {
  const start = patch.search(/^@@/m);
  return signed(" ", start < 0 ? "" : patch.slice(start)).map(({ text }): Line => {
    const hunk = /^@@ -\S+ \+(\d+)\S* @@(.*)/.exec(text);
    if (hunk) return { sign: "@", text: `Line ${Math.max(1, Number(hunk[1]))}${hunk[2] && ` ·${hunk[2]}`}` };
    const sign = text[0];
    return { sign: sign === "+" || sign === "-" ? sign : sign === "\\" ? "@" : " ", text: text.slice(1) };
  });
}

export function Counts({ added, removed }: { added: number; removed: number }) {
  return (
    <span class="counts">
      {added > 0 && <span class="counts-added">+{added}</span>}
      {removed > 0 && <span class="counts-removed">−{removed}</span>}
    </span>
  );
}

export function LineCounts({ lines }: { lines: Line[] }) {
  const count = (sign: string) => lines.filter((line) => line.sign === sign).length;
  return <Counts added={count("+")} removed={count("-")} />;
}

const TAGS = { "+": "ins", "-": "del", " ": "div", "@": "small" } as const;

export function Lines({ lines }: { lines: Line[] }) {
  const [all, setAll] = useState(false);
  const shown = useMemo(
    () =>
      (all ? lines : lines.slice(0, LINES_AT_FIRST)).map(({ sign, text }, index) => {
        const Tag = TAGS[sign] as "div";
        return <Tag key={index}>{reveal(text.replace(/\r$/, ""))}</Tag>;
      }),
    [lines, all],
  );
  return (
    <>
      <div class="diff">{shown}</div>
      {shown.length < lines.length && (
        <Button kind="quiet" wide onClick={() => setAll(true)}>
          Show all {lines.length} lines
        </Button>
      )}
    </>
  );
}

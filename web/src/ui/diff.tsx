/** Changed lines: of one edit, or of a patch from git. */
import { diffLines } from "diff";
import { useMemo, useState } from "preact/hooks";
import { reveal } from "../core/reveal";
import { Button } from "./button";
import "./diff.css";

const LINES_AT_FIRST = 300;
const DIFF_LIMIT_MS = 100;

export interface Line {
  sign: "+" | "-" | " " | "@";
  text: string;
  /** In a patch: its number in the file, or for a removed line, in the file as it was. */
  number?: number;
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
  let [before, after] = [0, 0];
  let inHunk = false;
  return signed(" ", start < 0 ? "" : patch.slice(start)).flatMap(({ text: whole }): Line[] => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)\S* @@(.*)/.exec(whole);
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      return [{ sign: "@", text: `Line ${Math.max(1, after)}${hunk[3] && ` ·${hunk[3]}`}` }];
    }
    inHunk &&= !whole.startsWith("diff --git "); // A file that changed its type has a second patch.
    if (!inHunk) return [];
    const [sign, text] = [whole[0], whole.slice(1)];
    if (sign === "\\") return [{ sign: "@", text }];
    if (sign === "-") return [{ sign, text, number: before++ }];
    if (sign !== "+") before++;
    return [{ sign: sign === "+" ? sign : " ", text, number: after++ }];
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

/** With `numbered`, each line of the file has its number, and its index as `data-index`. */
export function Lines({ lines, numbered }: { lines: Line[]; numbered?: boolean }) {
  const [all, setAll] = useState(false);
  const shown = useMemo(
    () =>
      (all ? lines : lines.slice(0, LINES_AT_FIRST)).map(({ sign, text, number }, index) => {
        const Tag = TAGS[sign] as "div";
        const place = numbered && number !== undefined && { "data-number": number, "data-index": index };
        return (
          <Tag key={index} {...place}>
            {reveal(text.replace(/\r$/, ""))}
          </Tag>
        );
      }),
    [lines, all, numbered],
  );
  return (
    <>
      <div class={numbered ? "diff diff-numbered" : "diff"}>{shown}</div>
      {shown.length < lines.length && (
        <Button kind="quiet" wide onClick={() => setAll(true)}>
          Show all {lines.length} lines
        </Button>
      )}
    </>
  );
}

/** Markdown as elements. No HTML is ever made from it, so whatever a model writes stays text. */
import { Square, SquareCheck } from "lucide";
import { Lexer, lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, createContext, Fragment, h } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { CopyButton } from "./button";
import { Icon } from "./icon";
import "./markdown.css";

/** The parser takes quadratic time on some inputs, so longer text is shown as it is. */
const MAX_PARSED_CHARS = 100_000;
const MAX_DEPTH = 24;
const LINK_PROTOCOLS = ["https:", "http:", "mailto:"];

/** Only whole addresses of other sites. A link into the app could pair the device with a stranger's account. */
function safeAddress(href: string): string | undefined {
  try {
    const url = new URL(href);
    return LINK_PROTOCOLS.includes(url.protocol) && url.origin !== location.origin ? url.href : undefined;
  } catch {
    return undefined;
  }
}

function decodeEntities(text: string): string {
  const decode = (entity: string) => new DOMParser().parseFromString(entity, "text/html").body.textContent || entity;
  return text.replace(/&#?\w{1,32};/g, decode);
}

/** A screen may provide this, to turn some addresses into places in the app. */
export const InnerLinks = createContext<(href: string) => string | undefined>(() => undefined);

function Link({ href, children }: { href: string; children: ComponentChildren }) {
  const place = useContext(InnerLinks)(href);
  if (place) return <a href={`#${place}`}>{children}</a>;
  const address = safeAddress(href);
  if (!address) return <>{children}</>;
  return (
    <a href={address} title={address} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function Code({ text, label }: { text: string; label: string }) {
  return (
    <div class="code">
      <div class="code-head">
        <span class="truncate">{label}</span>
        <CopyButton text={text} label="Copy code" />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
      <pre tabIndex={0}>{text}</pre>
    </div>
  );
}

function table({ header, rows }: Tokens.Table, depth: number) {
  const cells = (row: Tokens.TableCell[]) =>
    row.map((cell) => h(cell.header ? "th" : "td", { "data-align": cell.align }, elements(cell.tokens, depth)));
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
    <div class="markdown-table" tabIndex={0}>
      <table>
        <thead>{h("tr", null, cells(header))}</thead>
        <tbody>{rows.map((row) => h("tr", null, cells(row)))}</tbody>
      </table>
    </div>
  );
}

function element(token: MarkedToken, depth: number): ComponentChildren {
  const inner = () => elements("tokens" in token ? token.tokens : [], depth);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? inner() : decodeEntities(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return <p>{inner()}</p>;
    case "heading":
      return <h2 data-depth={token.depth}>{inner()}</h2>;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return h(token.type, null, inner());
    case "br":
    case "hr":
      return h(token.type, null);
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <Code text={token.text} label={token.lang?.split(/\s/)[0] || "text"} />;
    case "link":
      return <Link href={token.href}>{inner()}</Link>;
    case "image":
      return <Link href={token.href}>[image: {token.text || token.href}]</Link>;
    case "list":
      return token.ordered ? (
        <ol start={token.start || undefined}>{elements(token.items, depth)}</ol>
      ) : (
        <ul>{elements(token.items, depth)}</ul>
      );
    case "list_item":
      return <li class={token.task ? "markdown-task" : undefined}>{inner()}</li>;
    case "checkbox":
      return (
        <span role="img" aria-label={token.checked ? "Done" : "To do"}>
          <Icon of={token.checked ? SquareCheck : Square} size={16} />
        </span>
      );
    case "table":
      return table(token, depth);
    case "html":
      return token.block ? <p class="plain">{token.raw.trimEnd()}</p> : token.raw;
    default:
      return (token as Token).raw;
  }
}

function elements(tokens: Token[] | undefined, depth: number): ComponentChildren[] {
  return (tokens ?? []).map((token) => (depth > MAX_DEPTH ? token.raw : element(token as MarkedToken, depth + 1)));
}

function parsed(text: string): ComponentChildren {
  try {
    if (text.length <= MAX_PARSED_CHARS)
      return h(Fragment, null, elements(lexer(text, { gfm: true, breaks: true }), 0));
  } catch (error) {
    console.warn("Showing Markdown as plain text.", error);
  }
  return <p class="plain">{text}</p>;
}

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{parsed(text)}</div>, [text]);
}

/** For a label: code and emphasis, and links as they were written, since a label is tapped as a whole. */
export function InlineMarkdown({ text }: { text: string }) {
  const styled = ({ type, raw }: Token) => /^(codespan|strong|em|escape)$/.test(type) && !/\]\(|:\/\//.test(raw);
  return <span>{Lexer.lexInline(text).map((token) => (styled(token) ? elements([token], 0) : token.raw))}</span>;
}

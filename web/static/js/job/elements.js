// Builds elements from markdown-it's tokens. Only the tags and attributes that are named here can reach the page.

import { h } from "../dom.js";
import { revealed } from "../format.js";
import { icon } from "../icons.js";
import { withCitations } from "./citations.js";
import { copyButton } from "./copy.js";

const PLAIN_TAGS = new Set(["p", "blockquote", "ul", "thead", "tbody", "tr", "em", "strong", "s", "hr", "br"]);
const SAFE_SCHEMES = ["https:", "http:", "mailto:"];
const BARE_ADDRESS = /(\bhttps?:\/\/[!#-&(-;=?-Z_a-z~]{0,2000}[\w/=#-])/;
const TASK = /^\[([ xX])\] /;
const SENTENCE_CHARS = 40;

/**
 * `about` has the session's `workspace`, the id of the event `at` which the text was written, and any `citations`.
 * For the text of a file it has that file's `folder`.
 */
export const elements = (nodes, about) => nodes.map((node) => element(node, about));

function element(node, about) {
  if (typeof node === "string") return about.inLink ? node : prose(node, about);
  const { type, tag, attrs = {}, content = "" } = node;
  const inner = (more) => elements(node.children ?? [], more ? { ...about, ...more } : about);
  switch (type) {
    case "heading": // below the page's own two levels
      return h(`h${Math.min(6, Number(tag[1]) + 2)}`, { dir: "auto" }, inner());
    case "ordered_list":
      return h("ol", { start: attrs.start, dir: "auto" }, inner());
    case "table":
      return h("div.scroller", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", inner()));
    case "th":
    case "td": {
      const cell = h(type, { class: attrs.style?.match(/right|center/)?.[0], dir: "auto" }, inner());
      if (cell.textContent.length > SENTENCE_CHARS) cell.classList.add("sentence");
      return cell;
    }
    case "list_item":
      return withTick(h("li", inner()));
    case "fence":
    case "code_block":
      return code(content.replace(/\n$/, ""), node.info?.trim().split(/\s/)[0]);
    case "code_inline":
      return h("code", revealed(content));
    case "link":
      return link(attrs.href, inner, about);
    case "image":
      return image(attrs.src, content, about);
    default:
      if (!PLAIN_TAGS.has(tag)) return [content, inner()];
      return h(tag, { dir: ["p", "ul", "blockquote"].includes(tag) && "auto" }, inner());
  }
}

/** An item that begins with "[ ]" or "[x]" is a task, as on GitHub. */
function withTick(item) {
  const first = item.firstChild?.nodeName === "P" ? item.firstChild.firstChild : item.firstChild;
  const [mark, state] = (first instanceof Text && first.data.match(TASK)) || [];
  if (!mark) return item;
  const [name, label] = state === " " ? ["todo", "Open"] : ["done", "Done"];
  first.replaceWith(h("span.tick", { role: "img", "aria-label": label }, icon(name)), first.data.slice(mark.length));
  item.classList.add("task");
  return item;
}

/** Text, with its citations and its bare addresses. */
const prose = (text, about) =>
  text.split(BARE_ADDRESS).map((part, index) => {
    if (index % 2 === 0) return withCitations(part, about);
    const balanced = part.split("(").length === part.split(")").length; // or the match has lost its end
    return balanced ? link(part, () => [part], about) : part;
  });

const code = (content, language) =>
  h(
    "div.code",
    h(
      "div.row",
      h("small.line.grow", language),
      copyButton("the code", () => content),
    ),
    h("pre", { tabindex: 0 }, revealed(content)),
  );

function link(address = "", label, { workspace, at, folder }) {
  const [url, file] = [safeUrl(address), fileIn(address, folder)];
  const content = label({ inLink: Boolean(url || file) });
  if (!url && !file) return [content, !address.startsWith("#") && addressOf(address)];
  const node = url
    ? h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, content)
    : workspace.link({ path: file, at }, content);
  const target = url?.href ?? file;
  const says = [node.textContent, `${node.textContent}/`, `mailto:${node.textContent}`].includes(target);
  return [node, !says && addressOf(target)];
}

/** Only the session's own images are loaded. To fetch another would tell its server what the address holds. */
function image(address = "", alt, about) {
  const file = fileIn(address, about.folder);
  if (file && !about.inLink) return about.workspace.image({ path: file, at: about.at }, alt);
  const label = () => [alt ? `Image: ${alt}` : "Image"];
  return about.inLink ? label() : link(address, label, about);
}

const addressOf = (address) => address && h("span.address", " (", h("bdi", { dir: "ltr" }, revealed(address)), ")");

function safeUrl(address) {
  const url = URL.canParse(address) && new URL(address);
  return url && SAFE_SCHEMES.includes(url.protocol) ? url : null;
}

/** The path in the workspace that an address names, if it can name one. A sandbox has the files under /workspace. */
function fileIn(address, folder = "") {
  const path = address.replace(/^(?:sandbox:)?\/workspace\//, "");
  if (!path || /^(?:[/#?]|[a-z][\w+.-]*:)/i.test(path)) return null;
  const parts = path === address ? folder.split("/").filter(Boolean) : [];
  for (const part of decoded(path.split("#")[0]).split("/")) {
    if (part === ".." && !parts.pop()) return null;
    if (!["", ".", ".."].includes(part)) parts.push(part);
  }
  return parts.join("/") || null;
}

function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

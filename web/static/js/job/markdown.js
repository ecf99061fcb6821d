// Shows Markdown: a finished text, one that is still being written, and an answer with its buttons and sources.

import { fill, h } from "../dom.js";
import { asText, number } from "../format.js";
import { button, text } from "../parts.js";
import { paced } from "../timing.js";
import { sources } from "./citations.js";
import { copyButton } from "./copy.js";
import { elements } from "./elements.js";
import { blocksOf, knownBlocks } from "./tokens.js";

const SOURCE_CHARS = 50_000;
const LIVE_MS = 150;
const OPEN_BLOCKS = 2; // more text can still change the last block, or join it to the one before

/** The source stands in until the tokens come, or if they do not. The text past `first` characters is on request. */
export function markdown(source, about, first = Infinity) {
  const node = h("div.markdown");
  let shownTo = null;
  function draw(end) {
    const part = source.slice(0, end);
    const rest = `Show more (${number(source.length - end)} characters)`;
    const more =
      end < source.length &&
      button(
        ".link",
        () => (draw(source.length), Object.assign(node, { tabIndex: -1 }).focus({ preventScroll: true })),
        rest,
      );
    const show = (blocks) =>
      fill(
        node,
        blocks === null && h("small", "This is too long or too intricate to format, so it is shown as written."),
        blocks ? elements(blocks, about) : text("p.prose", part, SOURCE_CHARS),
        more,
      );
    const known = knownBlocks(part);
    shownTo = end;
    show(known);
    if (known === undefined) blocksOf(part).then((blocks) => shownTo === end && show(blocks), ignore);
  }
  const lineEnd = source.lastIndexOf("\n", first);
  draw(source.length < 1.2 * first ? source.length : lineEnd > first / 2 ? lineEnd : first);
  return node;
}

const ignore = () => {}; // the page's own requests meet the same outage, and show it

/** Has the texts parsed, so that `markdown` draws them at once and nothing moves afterwards. */
export const prepare = (texts) => Promise.all(texts.map(blocksOf)).catch(ignore);

/** A text that grows. Only its last blocks are parsed and drawn again, so a long one costs no more than a short one. */
export function liveMarkdown(about, signal) {
  const node = h("div.markdown.draft");
  let [wanted, settled, open] = ["", "", []]; // `settled` is the source of the blocks that can no longer change
  const draw = paced(signal, LIVE_MS, async () => {
    const [before, tail] = [settled, wanted.slice(settled.length)];
    const blocks = tail ? await blocksOf(tail) : [];
    if (!wanted.startsWith(before + tail) || settled !== before) return;
    const nodes = blocks ? elements(blocks, about) : [h("p.prose", tail)];
    for (const each of open) each.remove();
    node.append(...nodes);
    open = nodes.slice(-OPEN_BLOCKS);
    if (nodes.length > OPEN_BLOCKS) settled += `${tail.split("\n", blocks.at(-OPEN_BLOCKS).line).join("\n")}\n`;
  });
  return {
    node,
    show(written) {
      const source = written.replace(/\r\n?/g, "\n"); // as the parser counts lines
      if (source === wanted) return;
      if (!source.startsWith(wanted)) {
        [settled, open] = ["", []];
        fill(node);
      }
      wanted = source;
      draw();
    },
  };
}

/** An answer's `body`, and the `tools` that copy it and switch to its source. A typed output is shown as JSON. */
export function answer(output, about) {
  const source = asText(output);
  const written = () => text("pre.block", source, SOURCE_CHARS);
  const formatted = typeof output === "string" && markdown(source, about);
  const view = h("div", formatted || written());
  const toggle = button(".quiet.small", switchView, "Source");
  toggle.ariaPressed = "false";
  function switchView() {
    toggle.ariaPressed = String(formatted.parentNode === view);
    fill(view, formatted.parentNode === view ? written() : formatted);
  }
  return {
    body: h("div.answer", view, sources(about)),
    tools: h(
      "div.row.tools",
      formatted && toggle,
      copyButton("the text", () => source),
    ),
  };
}

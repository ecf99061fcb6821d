// The changes between two texts: their lines side by side, with the words marked that only one of them has.

import { h } from "../dom.js";
import { count } from "../format.js";
import { button, text } from "../parts.js";
import { align } from "./alignment.js";

const CONTEXT_LINES = 2;
const FIRST_STRETCHES = 100;
const MOST_MARKED_CHARS = 20_000; // of one stretch. A longer one is marked whole

/** `names` are those of the two sides. */
export function changesBetween(before, after, names) {
  const stretches = stretchesOf(align(before.split("\n"), after.split("\n")));
  const draw = ({ same, sides }, index) =>
    same ? unchanged(sides[0], index > 0, index < stretches.length - 1) : changed(sides);
  const node = h(
    "div.changes",
    { tabindex: -1 },
    h(
      "div.abreast.names",
      names.map((name) => h("div.side-of", h("header", h("h3", name)))),
    ),
  );
  let shown = 0;
  function extend() {
    const next = stretches.slice(shown, shown + FIRST_STRETCHES);
    node.append(...next.flatMap((stretch) => draw(stretch, shown++)).filter(Boolean));
    more.hidden = shown === stretches.length;
  }
  const more = button(".quiet.more", () => (extend(), node.focus({ preventScroll: true })), "Show later changes");
  extend();
  return [node, more];
}

/** Runs of pairs that are the `same` in both, or are not. Each has the items of its two `sides`. */
function stretchesOf(pairs) {
  const stretches = [];
  for (const pair of pairs) {
    const same = !pair.includes(undefined);
    if (stretches.at(-1)?.same !== same) stretches.push({ same, sides: [[], []] });
    pair.forEach((item, side) => item !== undefined && stretches.at(-1).sides[side].push(item));
  }
  return stretches;
}

const row = (kind, cells) =>
  h(
    `div.abreast${kind}`,
    cells.map((cell) => h("div.side-of", cell)),
  );

/** The lines next to a change, and the others on request. */
function unchanged(lines, followsChange, precedesChange) {
  const both = (some) =>
    some.length > 0 &&
    row(
      ".same",
      [0, 1].map(() => text("p.prose", some.join("\n"), MOST_MARKED_CHARS)),
    );
  const [from, to] = [followsChange * CONTEXT_LINES, lines.length - precedesChange * CONTEXT_LINES];
  if (to - from <= CONTEXT_LINES) return both(lines);
  function unfold() {
    const rest = Object.assign(both(lines.slice(from, to)), { tabIndex: -1 });
    fold.replaceWith(rest);
    rest.focus({ preventScroll: true });
  }
  const fold = button(".quiet.fold", unfold, `Show ${count(to - from, "line")} that are the same`);
  return [both(lines.slice(0, from)), fold, both(lines.slice(to))];
}

function changed(sides) {
  const texts = sides.map((lines) => lines.join("\n"));
  const tags = ["del", "ins"];
  if (texts.some((each) => each.length > MOST_MARKED_CHARS))
    return row(
      "",
      texts.map((each, side) => h(tags[side], text("p.prose", each, MOST_MARKED_CHARS))),
    );
  const wordsOf = (each) => each.match(/[\p{L}\p{N}]+ ?|[^]/gu) ?? [];
  const runs = stretchesOf(align(...texts.map(wordsOf), (word) => word.replace(/(?<=.) $/u, "")));
  const marked = (side) =>
    runs.map(({ same, sides: words }) =>
      same ? words[side].join("") : words[side].length > 0 && h(tags[side], words[side].join("")),
    );
  return row(
    "",
    [0, 1].map((side) => h("p.prose", { dir: "auto" }, marked(side))),
  );
}

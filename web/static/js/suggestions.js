// Names that a text box suggests, and the ones that a mistyped name may have meant.

import { h, sync } from "./dom.js";

const MOST_NAMES = 500;

let made = 0;

/** A list for `input`, to be put in the page beside it. `add(names)` extends it, up to 500. */
export function suggestions(input) {
  const names = new Set();
  const node = h("datalist", { id: `suggestions-${made++}` });
  input.setAttribute("list", node.id);
  input.autocomplete = "off";
  return {
    node,
    names,
    add(more) {
      for (const name of more) if (name && names.size < MOST_NAMES) names.add(name);
      sync(node, [...names].sort(), { key: String, render: (value) => h("option", { value }) });
    },
  };
}

/** Up to three of `names` that hold what was typed, in any case, or are one slip from it. None if it is among them. */
export function similar(typed, names) {
  const part = typed.trim().toLowerCase();
  if (!part || [...names].includes(typed)) return [];
  const isNear = (name) => name.includes(part) || isSlip(name, part);
  return [...names].filter((name) => isNear(name.toLowerCase())).slice(0, 3);
}

/** Whether they differ by one letter that is wrong, missing or extra, or by two that are swapped. */
function isSlip(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const sameAfter = (skipA, skipB) => a.slice(at + skipA) === b.slice(at + skipB);
  const swapped = a[at] === b[at + 1] && a[at + 1] === b[at] && sameAfter(2, 2);
  return sameAfter(1, 1) || sameAfter(1, 0) || sameAfter(0, 1) || swapped;
}

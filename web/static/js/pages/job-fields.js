// The options of a job, as both New job and a schedule's form offer them.

import { h } from "../dom.js";
import { field } from "../parts.js";
import { numberField, select } from "./admin-parts.js";

export const LIMITS = {
  max_steps: "Max steps",
  max_tokens: "Max tokens",
  max_cost: "Max cost ($)",
  max_seconds: "Max seconds",
};
const FRACTIONAL = ["max_cost", "max_seconds"];

export const limitFields = (limits) =>
  h(
    "div.columns",
    Object.entries(LIMITS).map(([name, label]) =>
      numberField(label, name, limits?.[name], FRACTIONAL.includes(name) && { min: 0, step: "any" }),
    ),
  );

/** The `limits` of a request, from a form's values. */
export const limitsOf = (values) =>
  Object.fromEntries(Object.keys(LIMITS).map((name) => [name, values[name] ? Number(values[name]) : null]));

export const priorityField = (value) =>
  field("Priority", select("priority", value, { normal: "Normal", high: "High", low: "Low" }));

/** The fold for the rarer options. Call `openIfUsed()` once a draft has filled it in. */
export function moreOptions(...content) {
  const node = h("details", h("summary", "Limits and more"), content);
  node.openIfUsed = () =>
    (node.open = [...node.querySelectorAll("input, select")].some((each) => each.selectedIndex ?? each.value));
  // The browser cannot point at a bad value in a closed fold, and would refuse the form without a word.
  node.addEventListener("invalid", () => (node.open = true), { capture: true });
  return node;
}

// Sections, form fields and helpers that the pages in this folder share.

import { h } from "../dom.js";
import { ago, moment } from "../format.js";
import { icon } from "../icons.js";
import { button, field } from "../parts.js";
import { href } from "../routes.js";

export const backTo = (page, name) => h("a.back", { href: href(page) }, icon("left"), name);

export const section = (title, tools, ...content) => h("section.card", h("header", h("h2", title), tools), content);

/** Rows of a name and its value. A row that is false, or has no value, is left out. */
export const facts = (...rows) =>
  h(
    "dl.facts",
    rows
      .filter((row) => row && row[1] != null && row[1] !== false)
      .map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const tags = (names) =>
  h(
    "div.tags",
    names.map((name) => h("span.tag", h("bdi.line", name))),
  );

export const timeAgo = (time) => (time ? h("time", { datetime: time, title: moment(time) }, ago(time)) : "Never");

/** Part of the version of whatever shows an age, so that it is drawn again as time passes. */
export const thisMinute = () => Math.floor(Date.now() / 60_000);

export const input = (name, value, more) => h("input", { name, value, autocomplete: "off", ...more });

export const numberField = (label, name, value, more, hint) =>
  field(label, input(name, value, { type: "number", min: 1, ...more }), hint);

/** `options` maps each value to its label. */
export const select = (name, value, options) =>
  h(
    "select",
    { name },
    Object.entries(options).map(([each, label]) => h("option", { value: each, selected: each === value }, label)),
  );

/** A dialog's last row. Cancel drops the draft, where Esc keeps it. */
export function formFooter(verb) {
  const cancel = button(
    "",
    () => {
      cancel.form.discard?.();
      cancel.closest("dialog").close();
    },
    "Cancel",
  );
  return h("footer", cancel, h("button.primary", verb));
}

/** Names with commas between them, or as JSON where that would not read back the same. */
export function namesText(names) {
  if (names == null) return "";
  return names.length && names.every((name) => /^[^,[\s]([^,]*[^,\s])?$/.test(name))
    ? names.join(", ")
    : JSON.stringify(names);
}

export function typedNames(text) {
  if (!text.trim().startsWith("[")) return text.trim() ? text.split(",").flatMap((name) => name.trim() || []) : null;
  try {
    return JSON.parse(text);
  } catch {
    throw new Error('Write names with commas between them, or as JSON, such as ["a", "b"].');
  }
}

/**
 * For a form that creates with a request that would also overwrite. Returns `claim(api, route)`, which throws `taken`
 * if the item exists. A name that was free at an earlier submit passes: that submit may have worked, and lost its reply.
 */
export function nameClaim(taken) {
  const free = new Set();
  return async (api, route) => {
    const name = JSON.stringify([api.tenant, route]);
    if (!free.has(name) && (await api.find(route))) throw new Error(taken);
    free.add(name);
  };
}

/** The first click can turn Pause into Resume, or put another row's button or a dialog's under the pointer. */
export function ignoreSecondClicks(signal) {
  function ignore(event) {
    if (event.detail < 2 || !event.target.closest("main button:not(.choice *)")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", ignore, { capture: true, signal });
  // Enter that is held down clicks again and again.
  addEventListener(
    "keydown",
    (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && event.preventDefault(),
    { signal },
  );
}

/**
 * Returns a function that runs `load` and gives its result to `draw`, unless a later run has begun. So an answer from
 * before a change is never drawn over one from after it.
 */
export function latestOnly(load, draw) {
  let runs = 0;
  return async () => {
    const run = ++runs;
    const data = await load();
    if (run === runs) draw(data);
  };
}

// The small parts that the pages are made of.

import { fill, h } from "./dom.js";
import { asText, capital, number, revealed, words } from "./format.js";
import { holdWithin } from "./guard.js";
import { icon } from "./icons.js";
import { lastingToast, toast } from "./notices.js";

const FIRST_CHARS = 1_500;
const MORE_CHARS = 200_000;

export const pill = (status, label = capital(status)) => h("span.pill", { class: status }, label);

export const heading = (title, text, ...actions) =>
  h("header.heading", h("div", h("h1", title), text && h("p", text)), h("div.actions", actions));

export const empty = (name, title, ...rest) => h("div.empty", h("div.badge", icon(name)), h("h2", title), rest);

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

export const searchBox = (label, value, onChange, more) =>
  h(
    "div.search-box",
    icon("search"),
    h("input", {
      type: "search",
      value,
      placeholder: label,
      "aria-label": label,
      oninput: ({ target }) => onChange(target.value),
      ...more,
    }),
  );

export const stat = (label, value, detail) =>
  h("div.stat", h("dt", label), h("dd", h("strong", value), h("span", detail)));

export const table = (columns, body) =>
  h(
    "div.scroller",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([name, kind]) => h("th", { class: kind, scope: "col" }, name)),
        ),
      ),
      body,
    ),
  );

export const meter = (share) => h("span.meter", h("i", { style: { width: `${Math.min(100, 100 * share)}%` } }));

const REASONS = {
  no_worker: "no worker serves it",
  approval: "needs approval",
  question: "needs an answer",
  child: "waits for a child",
  callback: "waits for a callback",
  sleep: "sleeps",
};
export const reasonOf = ({ status, reason }) => (reason && reason !== status ? (REASONS[reason] ?? words(reason)) : "");

/** Runs `action` with the control disabled, and shows its failure. */
async function attempt(control, action, onError = (error) => toast(error.message, "bad")) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaDisabled = null;
  }
}

export const button = (kind, action, ...content) =>
  h(`button${kind}`, { type: "button", onclick: (event) => attempt(event.currentTarget, action) }, content);

/**
 * A form that hands its values to `action`, and shows a failure in place. Ctrl+Enter submits it from any field.
 * If the form has gone by the time that it fails, a toast has the error until it is dismissed.
 */
export function form(kind, action, ...content) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    attempt(
      node,
      () => action(Object.fromEntries(new FormData(node))),
      (error) => (node.isConnected ? fill(problem, error.message) : lastingToast(error.message, "bad")),
    );
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    node.requestSubmit();
  };
  const node = h(`form${kind}`, { onsubmit, onkeydown }, content, problem);
  return node;
}

/** Opens a modal dialog, which goes when it is closed or the page is left. */
export function dialog(title, ...content) {
  const close = h("button.quiet.square", { "aria-label": "Close", onclick: () => node.close() }, icon("close"));
  const onclose = () => (node.remove(), holdWithin(document));
  const node = h(
    "dialog",
    { "aria-label": title, onclose },
    h("header", h("h2", title), close),
    h("div.content", content),
  );
  document.querySelector("main").append(node);
  node.showModal();
  return node;
}

/** Asks before something that cannot be undone. Resolves, once the dialog has gone, to whether `action` has been done. */
export function confirmation(title, consequence, verb, action) {
  const keep = h("button", { type: "button", autofocus: true, onclick: () => node.close() }, "Keep it");
  const confirm = async () => (await action(), node.close("done"));
  const node = dialog(
    title,
    form(".fields", confirm, h("p.prose", consequence), h("footer", keep, h("button.danger", verb))),
  );
  return new Promise((resolve) => node.addEventListener("close", () => resolve(node.returnValue === "done")));
}

/** Text of any length: its start, and the rest on request. */
export function text(kind, content, first = FIRST_CHARS) {
  let end = content.length < 1.2 * first ? content.length : first;
  const body = h(kind, { dir: "auto" }, content.slice(0, end));
  if (end === content.length) return body;
  const label = () => `Show more (${number(content.length - end)} characters)`;
  const onclick = () => {
    body.append(content.slice(end, (end += MORE_CHARS)));
    if (end < content.length) fill(more, label());
    else more.remove();
  };
  const more = h("button.link", { type: "button", onclick }, label());
  return h("div.long", body, more);
}

/** A call's arguments, or any other object, a name and its value a row. */
export const pairs = (object) =>
  h(
    "dl.pairs",
    Object.entries(object).map(([name, value]) => [
      h("dt", revealed(name)),
      h("dd", text("pre", revealed(asText(value)))),
    ]),
  );

/** Buttons of which one is pressed. `options` are pairs of a value and its label. */
export function choice(label, options, value, onChange) {
  const buttons = options.map(([each, ...content]) =>
    h("button", { type: "button", onclick: () => (node.set(each), onChange(each)) }, content),
  );
  const node = h("div.choice", { role: "group", "aria-label": label }, buttons);
  node.set = (chosen) => buttons.forEach((each, index) => (each.ariaPressed = String(options[index][0] === chosen)));
  node.set(value);
  return node;
}

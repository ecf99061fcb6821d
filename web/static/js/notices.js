// Tells the user what happened: a toast for what they did, a banner for as long as the page cannot refresh.

import { h } from "./dom.js";
import { holdUnder } from "./guard.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const MOST_TOASTS = 3;

const toasts = h("div.toasts", { role: "status" });
const banner = h("div.banner", { role: "alert" });

/** Floats over the page, so that it moves nothing, and takes the taps that land on it. */
export const notices = h("div.notices", toasts, banner);

/** Call before the notices shrink: a tap that is on its way to them must not press what they covered. */
const uncover = () => notices.offsetHeight && holdUnder(notices.getBoundingClientRect());

export function toast(content, kind = "plain") {
  const node = h("div.toast", { class: kind, onclick: () => dismiss(node) }, content);
  const temporary = toasts.querySelectorAll(".toast:not(.lasting)");
  if (temporary.length === MOST_TOASTS) dismiss(temporary[0]);
  toasts.append(node);
  setTimeout(() => dismiss(node), kind === "bad" ? 2 * TOAST_MS : TOAST_MS);
}

/** A toast that stays until it is dismissed, by a person or by the function that this returns. */
export function lastingToast(content, kind = "plain") {
  const close = h("button.square", { "aria-label": "Dismiss" }, icon("close"));
  const node = h("div.toast.lasting", { class: kind, onclick: () => dismiss(node) }, h("div.grow", content), close);
  toasts.append(node);
  return () => dismiss(node);
}

function dismiss(node) {
  if (node.isConnected) uncover();
  node.remove();
}

const troubles = new Map();

/** Notes that `source` fails with `error`, until it is called with null or `signal` aborts. */
export function trouble(source, error, signal) {
  if (error && !troubles.has(source)) signal.addEventListener("abort", () => trouble(source, null));
  if (error && error.status !== 401) troubles.set(source, error);
  else troubles.delete(source);
  const [first] = troubles.values();
  const text = first ? `${first.message}${first.transient ? " Trying again…" : ""}` : "";
  document.body.classList.toggle(
    "unanswered",
    [...troubles.values()].some((each) => each.silent || each.transient),
  );
  if (banner.textContent === text) return;
  uncover();
  banner.textContent = text;
}

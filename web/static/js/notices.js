// Tells the user what happened: a toast for what they did, a banner for as long as the page cannot refresh.

import { h } from "./dom.js";

const TOAST_MS = 6000;

export const toasts = h("div.toasts", { role: "status" });
export const banner = h("div.banner", { role: "alert" });

export function toast(text, kind = "plain") {
  const node = h("div.toast", { class: kind }, text);
  toasts.append(node);
  setTimeout(() => node.remove(), kind === "bad" ? 2 * TOAST_MS : TOAST_MS);
}

const troubles = new Map();

/** Notes that `source` fails with `error`, until it is called with null or `signal` aborts. */
export function trouble(source, error, signal) {
  if (error && !troubles.has(source)) signal.addEventListener("abort", () => trouble(source, null));
  if (error && error.status !== 401) troubles.set(source, error);
  else troubles.delete(source);
  const [first] = troubles.values();
  const text = first ? `${first.message}${first.passing ? " Trying again…" : ""}` : "";
  if (banner.textContent !== text) banner.textContent = text;
}

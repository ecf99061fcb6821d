// Starts the console, and shows the page that the address names.

import { key } from "./api.js";
import { fill, h } from "./dom.js";
import { listenForKeys } from "./keyboard.js";
import { forgetMe, identify, may, me } from "./me.js";
import { unlockPage } from "./pages/unlock.js";
import { empty } from "./parts.js";
import { mayOpen, placeOf } from "./places.js";
import { leavePlace, returnTo, savedPlace } from "./position.js";
import { current, href, setTitle } from "./routes.js";
import { main, markPlace, mountShell, watchServer } from "./shell.js";
import { pause, watched, whenVisible } from "./timing.js";

const RETRY_MS = 2000;

let visit = new AbortController();
let locked = null; // while the server wants a key: whether it has refused one

async function navigate() {
  leavePlace(main);
  visit.abort();
  const { signal } = (visit = new AbortController());
  const place = savedPlace();
  main.classList.add("loading");
  for (let shown = null; !signal.aborted;) {
    const attempt = new AbortController(); // ends the polls that a page began before it failed
    try {
      const content = await watched(signal, open(place, AbortSignal.any([signal, attempt.signal])));
      if (signal.aborted) return;
      show(content);
      if (!locked) returnTo(place, main, signal);
      return;
    } catch (error) {
      attempt.abort();
      if (signal.aborted) return;
      if (!me) markPlace(null);
      if (shown !== error.message) show(failure(error));
      if (!error.transient) return;
      shown = error.message;
    }
    await pause(RETRY_MS);
    await whenVisible();
  }
}

async function open(place, signal) {
  if (!locked) await identify().catch((error) => current().page === "api" || Promise.reject(error));
  signal.throwIfAborted();
  if (!location.hash && !may("read") && may("submit")) history.replaceState(history.state, "", href("new"));
  const route = current();
  const entry = placeOf(route.page);
  markPlace(route.page);
  if (locked && route.page !== "api") return (setTitle("Key"), unlockPage(locked.refused, unlock));
  if (!entry) throw new Error("The console has no page at this address.");
  setTitle(entry.name);
  if (!locked) watchServer(signal);
  return mayOpen(entry) ? entry.draw({ ...route, place, signal }) : outOfScope();
}

function show(content) {
  fill(main, content).classList.remove("loading");
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

function failure(error) {
  const next = error.transient
    ? h("div.row.soft", { role: "status" }, h("span.spinner"), "Trying again…")
    : h("a.button", { href: href("jobs") }, "All jobs");
  return h("div.card", empty("alert", "This page cannot be shown", h("p", error.message), next));
}

function outOfScope() {
  const scopes = h("p", `Its scopes are: ${me.scopes.join(", ")}.`);
  return h("div.card", empty("lock", "This key cannot open this page", scopes));
}

function unlock(value) {
  key.set(value);
  locked = null;
  navigate();
}

addEventListener("unauthorized", () => {
  if (locked) return;
  locked = { refused: Boolean(key.get()) };
  key.forget();
  forgetMe();
  navigate();
});
addEventListener("hashchange", navigate);
addEventListener("pagehide", () => leavePlace(main));
mountShell();
listenForKeys(main);
navigate();

// Starts the console, and shows the page that the address names.

import { key } from "./api.js";
import { fill, h } from "./dom.js";
import { jobPage } from "./job/page.js";
import { forgetMe, identify, may, me } from "./me.js";
import { fleetPage } from "./pages/fleet.js";
import { inboxPage } from "./pages/inbox.js";
import { jobsPage } from "./pages/jobs.js";
import { knowledgePage } from "./pages/knowledge.js";
import { referencePage } from "./pages/reference.js";
import { submitPage } from "./pages/submit.js";
import { unlockPage } from "./pages/unlock.js";
import { empty } from "./parts.js";
import { current, href, setTitle } from "./routes.js";
import { main, markPlace, mayOpen, mountShell, watchFleet } from "./shell.js";

// A page is a function of { id, params, signal } that returns its nodes. The signal aborts when the page is left.
const PAGES = new Map([
  ["jobs", ["Jobs", (route) => (route.id ? jobPage : jobsPage)(route)]],
  ["inbox", ["Inbox", inboxPage]],
  ["fleet", ["Fleet", fleetPage]],
  ["knowledge", ["Knowledge", knowledgePage]],
  ["new", ["New job", submitPage]],
  ["api", ["API", referencePage]],
]);

let visit = new AbortController();
let locked = null; // while the server wants a key: whether it has refused one

async function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  let content;
  try {
    if (!locked) await identify().catch((error) => current().page === "api" || Promise.reject(error));
    if (signal.aborted) return;
    if (!location.hash && !may("read") && may("submit")) history.replaceState(null, "", href("new"));
    const route = current();
    const asksForKey = locked && route.page !== "api";
    const [title, page] = asksForKey
      ? ["Key", () => unlockPage(locked.refused, unlock)]
      : (PAGES.get(route.page) ?? []);
    if (!page) throw new Error("The console has no page at this address.");
    setTitle(title);
    markPlace(route.page);
    if (!locked) watchFleet(signal);
    content = mayOpen(route.page) ? await page({ ...route, signal }) : outOfScope();
  } catch (error) {
    if (!signal.aborted && !me) markPlace(null);
    const again = error.passing
      ? h("button", { onclick: navigate }, "Try again")
      : h("a.button", { href: href("jobs") }, "All jobs");
    content = h("div.card", empty("alert", "This page cannot be shown", h("p", error.message), again));
  }
  if (signal.aborted) return;
  fill(main, content);
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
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
mountShell();
navigate();

// The frame around every page: the navigation, the server's state, and the theme.

import { get, key, list } from "./api.js";
import { fill, h } from "./dom.js";
import { count, dollars, number } from "./format.js";
import { holdWithin } from "./guard.js";
import { icon } from "./icons.js";
import { showShortcuts } from "./keyboard.js";
import { may, me } from "./me.js";
import { notices } from "./notices.js";
import { mayOpen, placeOf, PLACES } from "./places.js";
import { href } from "./routes.js";
import { poll } from "./timing.js";

const THEME = "airwing.theme";
const COUNTED_JOBS = 20;

export const main = h("main", { tabindex: -1 });
const stage = h("div.stage", main);
const rail = h("aside.rail");
const waiting = h("span.count");
const workers = h("a.workers", { href: href("fleet") });
const links = new Map(
  PLACES.filter(({ group }) => group).map((place) => [
    place,
    h("a", { href: href(place.page), hidden: true }, icon(place.page), h("span.name", place.name)),
  ]),
);
const newJob = h("a.button.primary", { href: href("new"), hidden: true }, icon("plus"), h("span.name", "New job"));
const account = h("div.account");
const forget = tool("lock", "Forget the key", () => (key.forget(), location.reload()));
const menu = tool("menu", "Menu", () => showMenu(!stage.inert));

export function mountShell() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  links.get(placeOf("inbox")).append(waiting);
  const linksOf = (group) => [...links].filter(([place]) => place.group === group).map(([, link]) => link);
  const groups = [...new Set([...links.keys()].map(({ group }) => group))];
  fill(
    rail,
    h("a.brand", { href: href("jobs") }, h("img", { src: "static/logo.svg", alt: "" }), h("span.name", "Airwing")),
    newJob,
    h(
      "nav",
      groups.map((group) => h("div", { "data-group": group }, linksOf(group))),
    ),
    account,
    h(
      "footer",
      workers,
      h("span.workers.silent", "No answer"),
      forget,
      tool("keys", "Keyboard shortcuts", showShortcuts),
      tool("theme", "Switch between light and dark", switchTheme),
    ),
    menu,
  );
  fill(document.body, h("button.skip", { onclick: () => main.focus() }, "Skip to the content"), rail, stage, notices);
  rail.addEventListener("click", ({ target }) => target.closest("a, .keys") && showMenu(false), { capture: true });
  rail.addEventListener("keydown", ({ key }) => key === "Escape" && stage.inert && (showMenu(false), menu.focus()));
  matchMedia("(width < 760px)").addEventListener("change", () => showMenu(false));
}

/** On a phone, the bar opens into the whole rail, over the page. */
function showMenu(open) {
  if (stage.inert && !open) holdWithin(main);
  rail.classList.toggle("open", open);
  stage.inert = open;
  fill(menu, icon(open ? "close" : "menu")).ariaExpanded = String(open);
}

export function markPlace(page) {
  for (const [place, link] of links)
    Object.assign(link, { ariaCurrent: place.page === page ? "page" : null, hidden: !mayOpen(place) });
  newJob.hidden = !mayOpen(placeOf("new"));
  if (!me) for (const node of [waiting, workers, account]) fill(node);
  forget.hidden = !key.get();
  showMenu(false);
}

/** Keeps the inbox's count up to date, and the workers' light or a tenant's spending. */
export function watchServer(signal) {
  poll(signal, 4000, async () => {
    // Only the first page: every open tab asks this, whatever it shows.
    await Promise.all([
      may("read") && get("inbox", { limit: COUNTED_JOBS }).then(showInbox),
      may("operator") ? list("workers").then(showWorkers) : get("me").then(showAccount),
    ]);
  });
}

/** The calls that wait. A job beyond the first page counts as one. */
function showInbox({ items, cursor, total }) {
  const calls = items.reduce((sum, job) => sum + job.pending.length - 1, total ?? items.length);
  fill(waiting, calls > 0 && number(calls), calls > 0 && cursor && total === null && "+");
}

function showWorkers(live) {
  fill(workers, live.length ? count(live.length, "worker") : "No workers").classList.toggle("none", !live.length);
}

function showAccount({ tenant, key: name, account: { cost, max_cost: cap, period } }) {
  fill(
    account,
    h("bdi.line", { title: tenant }, tenant),
    name && h("small.line", { title: name }, "Key ", h("bdi", name)),
    h("small.line", dollars(cost), cap && ` of ${dollars(cap)}`, period === "day" ? " today" : " this month"),
  );
}

function tool(name, label, onclick) {
  return h("button.quiet.square", { class: name, title: label, "aria-label": label, onclick }, icon(name));
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  document.documentElement.style.colorScheme = next === system ? "" : next;
}

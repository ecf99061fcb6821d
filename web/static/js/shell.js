// What stands round every page: the navigation, the theme, and the keyboard's shortcuts.

import { get, key, list } from "./api.js";
import { fill, h } from "./dom.js";
import { count, dollars } from "./format.js";
import { icon } from "./icons.js";
import { may, me } from "./me.js";
import { notices } from "./notices.js";
import { dialog } from "./parts.js";
import { href } from "./routes.js";
import { poll } from "./timing.js";

const THEME = "airwing.theme";
const PLACES = [
  ["jobs", "Jobs", "j"],
  ["inbox", "Inbox", "i"],
  ["fleet", "Fleet", "f"],
  ["knowledge", "Knowledge", "k"],
  ["api", "API", "a"],
];
const SCOPES = { jobs: "read", inbox: "read", fleet: "operator", knowledge: "read", new: "submit" };

export const mayOpen = (page) => !SCOPES[page] || may(SCOPES[page]);

export const main = h("main", { tabindex: -1 });
const waiting = h("span.count");
const workers = h("a.workers", { href: href("fleet") });
const links = new Map(
  PLACES.map(([page, name]) => [page, h("a", { href: href(page), hidden: true }, icon(page), h("span.name", name))]),
);
const newJob = h("a.button.primary", { href: href("new"), hidden: true }, icon("plus"), h("span.name", "New job"));
const account = h("div.account");
const forget = tool("lock", "Forget the key", () => (key.forget(), location.reload()));

export function mountShell() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  links.get("inbox").append(waiting);
  fill(
    document.body,
    h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h(
      "aside.rail",
      h("a.brand", { href: href("jobs") }, h("img", { src: "static/logo.svg", alt: "" }), h("span.name", "Airwing")),
      newJob,
      h("nav", [...links.values()]),
      account,
      h(
        "footer",
        workers,
        forget,
        tool("keys", "Keyboard shortcuts", showShortcuts),
        tool("theme", "Switch between light and dark", switchTheme),
      ),
    ),
    h("div.stage", main),
    notices,
  );
  addEventListener("keydown", shortcut);
}

export function markPlace(page) {
  for (const [each, link] of links)
    Object.assign(link, { ariaCurrent: each === page ? "page" : null, hidden: !mayOpen(each) });
  newJob.hidden = !mayOpen("new");
  if (!me) for (const node of [waiting, workers, account]) fill(node);
  forget.hidden = !key.get();
}

/** Keeps the inbox's count up to date, and the workers' light or a tenant's spending. */
export function watchFleet(signal) {
  poll(signal, 4000, async () => {
    // Only the first page: every open tab asks this, whatever it shows.
    await Promise.all([
      may("read") && get("inbox").then(showInbox),
      may("operator") ? list("workers").then(showWorkers) : get("me").then(showAccount),
    ]);
  });
}

function showInbox({ items, cursor }) {
  const calls = items.reduce((sum, job) => sum + job.pending.length, 0);
  fill(waiting, cursor ? `${calls}+` : calls > 0 && calls);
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

let lastKey = "";

function shortcut(event) {
  if (event.key === "Escape" && event.target.matches(":is(input, textarea, select):not(dialog *)")) {
    event.preventDefault(); // or a search box would be emptied
    main.focus({ preventScroll: true });
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
  const place = lastKey === "g" && PLACES.find(([page, , letter]) => letter === event.key && mayOpen(page));
  lastKey = event.key;
  if (place) location.hash = href(place[0]);
  else if (event.key === "n" && mayOpen("new")) location.hash = href("new");
  else if (event.key === "/") main.querySelector("[type=search]")?.focus();
  else if (event.key === "?") showShortcuts();
  else return;
  event.preventDefault();
}

function showShortcuts() {
  const rows = [
    ...(mayOpen("new") ? [["n", "New job"]] : []),
    ...PLACES.filter(([page]) => mayOpen(page)).map(([, name, letter]) => [`g ${letter}`, name]),
    ["/", "Search this page"],
    ["Esc", "Leave a text box. In the chart: all steps"],
    ["← → Home End", "In the chart: choose a step"],
    ["PageUp PageDown", "In the chart: the last or next mark"],
    ["+ -", "In the chart: zoom"],
    ["Ctrl Enter", "Submit from a text box"],
  ];
  dialog(
    "Keyboard shortcuts",
    h(
      "dl.facts",
      rows.map(([keys, does]) => [
        h("dt", does),
        h(
          "dd",
          keys.split(" ").map((each) => h("kbd", each)),
        ),
      ]),
    ),
  );
}

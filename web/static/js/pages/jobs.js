// The live list of jobs, with its filters.

import { list } from "../api.js";
import { h, show, sync } from "../dom.js";
import { ago, capital, compact, dollars, elapsed, moment, number, tokensOf } from "../format.js";
import { icon } from "../icons.js";
import { may, tenantOf } from "../me.js";
import { button, choice, empty, heading, pill, reasonOf, table } from "../parts.js";
import { href, jobHref, remember } from "../routes.js";
import { poll } from "../timing.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];
const NAMED = ["agent", "mode", "session", "group"];
const COLUMNS = [
  ["Job"],
  ["Status"],
  ["Agent", "wide"],
  ...["Steps", "Tokens", "Cost", "Time"].map((name) => [name, "figure wide"]),
  ["Created", "figure roomy"],
];

export function jobsPage({ params, signal }) {
  const names = may("operator") ? ["tenant", ...NAMED] : NAMED;
  const filters = Object.fromEntries(["status", "parent", ...names].map((name) => [name, params[name] ?? ""]));
  let [most, asked] = [PAGE, 0];
  const rows = h("tbody");
  const grid = table(COLUMNS, rows);
  const nothing = h("div");
  const more = button(".quiet.more", () => ((most += PAGE), load()), "Show older jobs");
  grid.hidden = more.hidden = true;

  async function load() {
    const turn = ++asked;
    const jobs = await list("jobs", filters, most);
    if (turn !== asked) return;
    const timed = jobs.map((job) => ({ ...job, took: elapsed(job), age: ago(job.created_at) }));
    sync(rows, timed, { key: (job) => job.id, render: row });
    [grid.hidden, more.hidden] = [!jobs.length, !jobs.more];
    show(nothing, !jobs.length && { filtered: Object.values(filters).some(Boolean) }, noJobs);
  }

  function filter(name, value) {
    [filters[name], most] = [value.trim(), PAGE];
    remember(filters);
    load().catch(() => {}); // the poll meets the same error, and shows it
  }

  poll(signal, 1500, load);
  const statuses = [["", "All"], ...STATUSES.map((status) => [status, capital(status)])];
  const named = names.map((name) =>
    h("input", {
      type: "search",
      value: filters[name],
      placeholder: capital(name),
      "aria-label": `Filter by ${name}`,
      oninput: (e) => filter(name, e.target.value),
    }),
  );
  return [
    heading(
      "Jobs",
      filters.parent
        ? ["The children of ", h("a", { href: jobHref(filters.parent) }, filters.parent)]
        : "Newest first, and live.",
    ),
    h(
      "div.filters",
      choice("Status", statuses, filters.status, (status) => filter("status", status)),
      h("div.named", named),
    ),
    h("div.card.jobs", grid, nothing, more),
  ];
}

function row(job) {
  const about = [
    job.parent && [icon("child"), " child · "],
    tenantOf(job) && [h("bdi.tenant", job.tenant), " · "],
    h("code", job.id),
    job.session !== job.id && [" · ", h("bdi", job.session)],
  ];
  const started = Boolean(job.started_at);
  return h(
    "tr",
    h("td.title", h("a.line", { href: jobHref(job.id), dir: "auto" }, job.title), h("small.line", about)),
    h("td", pill(job.status), h("small.line", reasonOf(job))),
    h("td.wide", h("bdi.line", job.agent), h("small.line", job.mode)),
    h("td.figure.wide", started ? number(job.steps) : "–"),
    h("td.figure.wide", started ? compact(tokensOf(job.usage)) : "–"),
    h("td.figure.wide", started ? dollars(job.usage.cost) : "–"),
    h("td.figure.wide", job.took),
    h("td.figure.roomy.soft", { title: moment(job.created_at) }, job.age),
  );
}

function noJobs({ filtered }) {
  if (filtered) {
    const clear = h("a.button", { href: href("jobs") }, "Clear the filters");
    return empty("search", "No job matches", h("p", "Names must match in full."), clear);
  }
  if (!may("submit")) return empty("jobs", "No jobs yet");
  return empty(
    "jobs",
    "No jobs yet",
    h("p", "Submit one here, or from anywhere else. It shows up at once."),
    h("a.button.primary", { href: href("new") }, icon("plus"), "Submit your first job"),
    may("operator") &&
      h("pre.sample", 'from airwing.client import Client\n\nClient().submit("Plan a two-day trip to Lisbon")'),
  );
}

// The live list of jobs.

import { asTenant } from "../api.js";
import { h, show, sync } from "../dom.js";
import { ago, compact, dollars, elapsed, moment, number, tokensOf } from "../format.js";
import { icon } from "../icons.js";
import { may, tenantOf } from "../me.js";
import { button, empty, heading, pill, reasonOf, table } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { liveSearch } from "../search.js";
import { jobFilters } from "./job-filters.js";

const PAGE = 50;
const MOST_ROWS_ON_RETURN = 2000;
const LIVE_MS = 1500;
const SEARCH_MS = 15_000; // a search of prompts or metadata may read every job
const JOB_ID = /^[0-9a-f]{20}$/;
const COLUMNS = [
  ["Job"],
  ["Status"],
  ["Agent", "wide"],
  ...["Steps", "Tokens", "Cost", "Time"].map((name) => [name, "figure wide"]),
  ["Created", "figure roomy"],
];

export function jobsPage({ params, place, signal }) {
  let [most, returningTo] = [PAGE, place.oldest];
  const filters = jobFilters(params, () => {
    [most, returningTo] = [PAGE, null];
    search.changed();
  });
  const rows = h("tbody");
  const grid = table(COLUMNS, rows);
  const nothing = h("div");
  const more = button(".quiet.more", () => ((most += PAGE), search.reload()), "Show older jobs");
  grid.hidden = more.hidden = true;

  async function load(stop) {
    const [{ list }, query] = [asTenant(null, stop), filters.query()];
    if (returningTo) {
      // Jobs may have arrived since, so the same rows are counted by their time.
      const seen = await list("jobs", { ...query, since: returningTo }, MOST_ROWS_ON_RETURN);
      [most, returningTo] = [Math.max(PAGE, seen.length), null];
    }
    const jobs = await list("jobs", query, most);
    const meant = jobs.length ? [] : await filters.meant();
    stop.throwIfAborted();
    const timed = jobs.map((job) => ({ ...job, took: elapsed(job), age: ago(job.created_at) }));
    sync(rows, timed, { key: (job) => job.id, render: row });
    if (!jobs.more && document.activeElement === more) rows.lastChild?.querySelector("a").focus();
    [grid.hidden, more.hidden] = [!jobs.length, !jobs.more];
    place.oldest = jobs.length >= PAGE ? jobs.at(-1).created_at : null;
    filters.learn(jobs);
    const filtered = Object.values(filters.values).some(Boolean);
    const needsTenant = may("operator") && !query.tenant && Boolean(query.session || query.group);
    const why = { filtered, text: query.text, needsTenant, meant };
    show(nothing, !jobs.length && why, filtered ? () => noMatch(why, filters.choose) : noJobs);
  }

  const restMs = () => (filters.values.text || filters.values.metadata ? SEARCH_MS : LIVE_MS);
  const search = liveSearch(signal, h("div.card.jobs", grid, nothing, more), load, restMs);
  const { parent } = filters.values;
  const about = parent ? ["The children of ", h("a", { href: jobHref(parent) }, parent)] : "Newest first, and live.";
  return [heading("Jobs", about), filters.node, search.node];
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

function noMatch({ text, needsTenant, meant }, choose) {
  const offer = ({ name, value }) => button(".small", () => choose(name, value), `${name} `, h("bdi.line", value));
  return empty(
    "search",
    "No job matches",
    text && h("p", "The search covers the first 120 characters of each prompt."),
    needsTenant && h("p", "To find a tenant's session or group, name the tenant too."),
    JOB_ID.test(text) && h("a.button.primary", { href: jobHref(text) }, "Open the job with this id"),
    meant.length > 0 && h("div.meant", h("span.soft", "Did you mean"), meant.map(offer)),
    h("a.button", { href: href("jobs") }, "Clear the filters"),
  );
}

function noJobs() {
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

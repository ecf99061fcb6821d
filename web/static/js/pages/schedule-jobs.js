// The table of one schedule's latest jobs.

import { path } from "../api.js";
import { fill, h, sync } from "../dom.js";
import { dollars, elapsed, zonedTime } from "../format.js";
import { tenantOf } from "../me.js";
import { pill, reasonOf, table } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { section } from "./admin-parts.js";

const SHOWN = 20;
const SEARCHED = 100; // the search also finds children, and for the operator a tenant's schedule of the same name
const COLUMNS = [["Tick"], ["Status"], ["Cost", "figure roomy"], ["Time", "figure roomy"]];

/**
 * Returns `{ node, update(schedule) }`. A search by metadata reads every job of its period. So there is one only after
 * a new tick, back to the last job that is known. Between ticks, the unfinished jobs are read by their ids.
 */
export function recentJobs(api, { name, tenant }) {
  const metadata = JSON.stringify({ schedule: name });
  const [rows, nothing] = [h("tbody"), h("p.blank", "Loading…")];
  const grid = Object.assign(table(COLUMNS, rows), { hidden: true });
  let [jobs, searchedFor] = [[], null];

  async function update({ last_job, created_at }) {
    const reread = (job) => (job.finished_at ? job : api.find(path`jobs/${job.id}`));
    jobs = (await Promise.all(jobs.map(reread))).filter(Boolean);
    if (last_job !== searchedFor) {
      const found = await api.list("jobs", { metadata, since: jobs[0]?.created_at ?? created_at }, SEARCHED);
      const isNew = (job) => !jobs.some(({ id }) => id === job.id);
      const isOwn = (job) => job.tenant === tenant && !job.parent && job.metadata.tick;
      [jobs, searchedFor] = [[...found.filter(isOwn).filter(isNew), ...jobs].slice(0, SHOWN), last_job];
    }
    const timed = jobs.map((job) => ({ ...job, took: elapsed(job) }));
    sync(rows, timed, { key: (job) => job.id, render: row });
    [grid.hidden, nothing.hidden] = [!jobs.length, jobs.length > 0];
    fill(nothing, last_job ? "None of its jobs was found. They may have expired." : "It has not had a job yet.");
  }

  const all = h("a", { href: href("jobs", { metadata, tenant: tenantOf({ tenant }) }) }, "All its jobs");
  return { node: section("Recent jobs", all, grid, nothing), update };
}

const row = (job) =>
  h(
    "tr",
    h("td", h("a.line", { href: jobHref(job.id) }, zonedTime(job.metadata.tick))),
    h("td", pill(job.status), h("small.line", reasonOf(job))),
    h("td.figure.roomy", job.started_at ? dollars(job.usage.cost) : "–"),
    h("td.figure.roomy", job.took),
  );

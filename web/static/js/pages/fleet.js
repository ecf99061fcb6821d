// Queues and workers, and the modes that join them.

import { list } from "../api.js";
import { h, show, sync } from "../dom.js";
import { ago, count, duration, number } from "../format.js";
import { icon } from "../icons.js";
import { empty, heading, meter, pill, stat, table } from "../parts.js";
import { href } from "../routes.js";
import { poll } from "../timing.js";
import { tags } from "./admin-parts.js";

const COLUMNS = [["Worker"], ["Modes"], ["Agents", "wide"], ["Slots in use"], ["Started", "figure wide"]];

export function fleetPage({ signal }) {
  const [stalled, modes] = [h("div"), h("div.modes")];
  const rows = h("tbody");
  const grid = table(COLUMNS, rows);
  const nothing = h("div");
  const card = h("div.card", { hidden: true }, grid, nothing);
  poll(signal, 2000, async () => {
    const [workers, queues, backlog] = await Promise.all([list("workers"), list("queues"), list("backlog")]);
    const stuck = backlog.filter((row) => !row.workers || row.abandoned);
    show(stalled, stuck.length && stuck, stalledCard);
    const names = new Set([...queues.map((queue) => queue.mode), ...workers.flatMap((worker) => worker.modes)]);
    const all = [...names].sort().map((mode) => ({
      mode,
      depth: 0,
      ...queues.find((queue) => queue.mode === mode),
      workers: workers.filter((worker) => worker.modes.includes(mode) && !worker.draining).length,
      unserved: backlog.some((row) => row.mode === mode && !row.workers),
    }));
    sync(modes, all, { key: ({ mode }) => mode, render: modeCard });
    sync(
      rows,
      workers.map((worker) => ({ ...worker, age: ago(worker.started_at) })),
      { key: ({ id }) => id, render: row },
    );
    [card.hidden, grid.hidden] = [false, !workers.length];
    show(nothing, !workers.length, noWorkers);
  });
  return [
    heading("Fleet", "Each mode has a queue, and each worker serves one or more modes."),
    h("div.stack.fleet", stalled, modes, card),
  ];
}

/** The jobs that a lost worker left, and those that no live worker can take. */
function stalledCard(rows) {
  const jobs = (total, filters, words) =>
    total > 0 && h("p", h("a", { href: href("jobs", filters) }, count(total, "job")), words);
  const row = ({ mode, agent, ready, abandoned, workers }) =>
    h(
      "tr",
      h("td", h("bdi.prose", agent), h("small.prose", mode)),
      h(
        "td",
        jobs(abandoned, { mode, agent, status: "running" }, " left by a lost worker"),
        jobs(ready, { mode, agent, status: "queued" }, " ready to run"),
        h("small", workers ? "A live worker will take over." : "No worker has this agent in this mode."),
      ),
    );
  return h(
    "section.card.stalled",
    h("header", h("h2", icon("alert"), " Jobs that are not moving")),
    table([["Agent"], ["Backlog"]], h("tbody", rows.map(row))),
  );
}

function modeCard({ mode, depth, oldest_seconds, workers, unserved }) {
  const state = workers
    ? [unserved ? "waiting" : "succeeded", count(workers, "worker")]
    : [depth ? "failed" : "cancelled", "No worker"];
  return h(
    "section.card",
    h("header", h("h2", h("a", { href: href("jobs", { mode }) }, mode)), pill(...state)),
    h("dl.stats", stat("Ready to run", number(depth)), stat("Longest wait", depth ? duration(oldest_seconds) : "–")),
    !workers && h("p.soft", "Serve it with ", h("code.line", `airwing worker --mode ${mode}`)),
  );
}

function row(worker) {
  return h(
    "tr",
    h("td", h("code.line", worker.id), worker.draining && [" ", pill("waiting", "Draining")]),
    h("td", tags(worker.modes)),
    h("td.wide", tags(worker.agents)),
    h(
      "td",
      h(
        "div.load",
        meter(worker.running / worker.concurrency),
        `${number(worker.running)} of ${number(worker.concurrency)}`,
      ),
    ),
    h("td.figure.wide.soft", worker.age),
  );
}

const noWorkers = () =>
  empty(
    "fleet",
    "No worker is running",
    h("p", "Jobs wait safely in their queues until one starts."),
    h("pre.sample", "airwing worker"),
  );

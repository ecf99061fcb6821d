// Queues and workers, and the modes that join them.

import { list } from "../api.js";
import { h, show, sync } from "../dom.js";
import { ago, count, duration, number } from "../format.js";
import { empty, heading, meter, pill, stat, table } from "../parts.js";
import { href } from "../routes.js";
import { poll } from "../timing.js";

const COLUMNS = [["Worker"], ["Modes"], ["Agents", "wide"], ["Slots in use"], ["Started", "figure wide"]];

export function fleetPage({ signal }) {
  const modes = h("div.modes");
  const rows = h("tbody");
  const grid = table(COLUMNS, rows);
  const nothing = h("div");
  grid.hidden = true;
  poll(signal, 2000, async () => {
    const [workers, queues] = await Promise.all([list("workers"), list("queues")]);
    const names = new Set([...queues.map((queue) => queue.mode), ...workers.flatMap((worker) => worker.modes)]);
    const all = [...names].sort().map((mode) => ({
      mode,
      depth: 0,
      ...queues.find((queue) => queue.mode === mode),
      workers: workers.filter((worker) => worker.modes.includes(mode) && !worker.draining).length,
    }));
    sync(modes, all, { key: ({ mode }) => mode, render: modeCard });
    sync(
      rows,
      workers.map((worker) => ({ ...worker, age: ago(worker.started_at) })),
      { key: ({ id }) => id, render: row },
    );
    grid.hidden = !workers.length;
    show(nothing, !workers.length, noWorkers);
  });
  return [
    heading("Fleet", "Each mode has a queue, and each worker serves one or more modes."),
    h("div.stack", modes, h("div.card", grid, nothing)),
  ];
}

function modeCard({ mode, depth, oldest_seconds, workers }) {
  const state = workers ? ["succeeded", count(workers, "worker")] : [depth ? "failed" : "cancelled", "No worker"];
  return h(
    "section.card",
    h("header", h("h2", h("a", { href: href("jobs", { mode }) }, mode)), pill(...state)),
    h("dl.stats", stat("Ready to run", number(depth)), stat("Longest wait", depth ? duration(oldest_seconds) : "–")),
    !workers && h("p.soft", "Serve it with ", h("code.line", `airwing worker --mode ${mode}`)),
  );
}

function row(worker) {
  const tags = (names) =>
    h(
      "div.tags",
      names.map((name) => h("span.tag", name)),
    );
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

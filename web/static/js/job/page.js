// The job page: follows the job's events, and keeps its parts in step with them.

import { follow, get, list, path } from "../api.js";
import { h } from "../dom.js";
import { may } from "../me.js";
import { trouble } from "../notices.js";
import { choice } from "../parts.js";
import { pendingList } from "../pending.js";
import { remember, setTitle } from "../routes.js";
import { paced, perFrame } from "../timing.js";
import { composer, fork } from "./actions.js";
import { contextChart } from "./chart.js";
import { openFile } from "./files.js";
import { side } from "./side.js";
import { Story } from "./story.js";
import { summary } from "./summary.js";
import { timeline } from "./timeline.js";
import { viewer } from "./viewer.js";

export async function jobPage({ id, params, signal }) {
  let job = await get(path`jobs/${id}`);
  let children = [];
  const askers = new Map(); // the descendants that have had a pending call, by id
  let linkedStep = Number(params.step); // shown as soon as the stream has brought it
  let lastStep = 0;
  let storyChanged = true;
  signal.throwIfAborted();
  setTitle(job.title);

  const story = new Story();
  const refresh = paced(signal, 700, load, () => !job.finished_at);
  const page = {
    id,
    story,
    signal,
    refresh,
    inspect: (step) => (inspect(step), reveal()),
    locate: (step) => (inspect(null), entries.showFrom(step)),
    fork: (step) => fork(job, step.after, `as they were before step ${step.number}`),
    openFile: (file) => openFile(job, file),
  };
  const top = summary(page);
  const chart = contextChart(story, signal, page.inspect);
  const entries = timeline(page, !job.finished_at);
  const context = viewer(page);
  const panels = side(job, signal);
  const message = composer(() => job);
  const pending = pendingList(signal, id);
  const views = [
    ["timeline", "Timeline"],
    ["context", "What the model saw"],
  ];
  const tabs = choice("View", views, "timeline", (view) =>
    inspect(view === "context" ? lastStep || story.steps.length : null),
  );

  async function load() {
    const latest = await get(path`jobs/${id}`);
    if (story.delegated) children = await list("jobs", { parent: id });
    for (const { job_id: asker } of latest.children_pending) {
      if (askers.has(asker)) continue;
      askers.set(asker, children.find((child) => child.id === asker) ?? (await get(path`jobs/${asker}`)));
    }
    job = latest;
    draw();
  }

  /** Each call that waits below this job, as its job with that call alone. */
  function waitingBelow() {
    const known = job.children_pending.filter((call) => askers.has(call.job_id));
    return known.map((call) => ({ ...askers.get(call.job_id), pending: [call] }));
  }

  const draw = perFrame(() => {
    top.draw(job);
    pending.show([job, ...waitingBelow()]);
    panels.draw(job, children, story.start);
    message.draw();
    if (!storyChanged) return;
    storyChanged = false;
    chart.draw();
    entries.draw();
    if (story.steps[linkedStep - 1]) inspect(linkedStep);
  });

  /** Shows what the model saw at a step or, with null, the timeline. */
  function inspect(step) {
    const looking = step !== null;
    const leftTimeline = looking && entries.node.contains(document.activeElement);
    entries.node.hidden = entries.tools.hidden = top.outcome.hidden = message.node.hidden = looking;
    context.node.hidden = context.tools.hidden = !looking;
    tabs.set(looking ? "context" : "timeline");
    chart.choose(step || null);
    if (looking) context.show(step);
    if (leftTimeline) tabs.lastChild.focus();
    [linkedStep, lastStep] = [0, step || lastStep];
    remember({ step: step || null });
  }

  /** Scrolls so that the chart and the start of the step's messages are both in sight. */
  function reveal() {
    const { top } = context.node.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 200) chart.node.scrollIntoView();
  }

  follow(id, signal, (events) => {
    for (const event of events) {
      story.apply(event);
      panels.notice(event);
    }
    if (events.some((event) => event.type !== "text_delta")) {
      storyChanged = true;
      refresh();
    }
    draw();
  }).catch((error) => trouble(follow, error, signal));
  context.node.hidden = context.tools.hidden = true;
  refresh();
  draw();

  return h(
    "div.stack",
    top.head,
    pending.node, // only the heading, whose height is fixed, may stand above the cards
    h(
      "div.stack",
      top.stats,
      chart.node,
      h(
        "div.split",
        h(
          "div.stack",
          top.outcome,
          !job.parent && may("submit") && message.node,
          h("section.card.log", h("header", tabs, entries.tools, context.tools), entries.node, context.node),
        ),
        panels.node,
      ),
    ),
  );
}

// The job page: follows the job's events, and keeps its parts in step with them.

import { follow, get, list, path } from "../api.js";
import { h } from "../dom.js";
import { may } from "../me.js";
import { trouble } from "../notices.js";
import { choice } from "../parts.js";
import { pendingList } from "../pending.js";
import { remember, setTitle } from "../routes.js";
import { paced, perFrame } from "../timing.js";
import { fork, openJob } from "./actions.js";
import { contextChart } from "./chart.js";
import { composer, unreadMessages } from "./composer.js";
import { workspaceOf } from "./files.js";
import { canContinue } from "./kinds.js";
import { outcome } from "./outcome.js";
import { related } from "./related.js";
import { side } from "./side.js";
import { Story } from "./story.js";
import { summary } from "./summary.js";
import { timeline } from "./timeline.js";
import { viewer } from "./viewer.js";
import { waitingJobs } from "./waiting.js";

const NARROW = matchMedia("(width < 1120px)"); // as in job.css

export async function jobPage({ id, params, signal }) {
  let job = await get(path`jobs/${id}`);
  let children = [];
  let waiting = [job];
  let linked = params; // the step or the request to show, as soon as the stream has brought it
  let lastSeen = null;
  let storyChanged = true;
  signal.throwIfAborted();
  setTitle(job.title);

  const story = new Story();
  const refresh = paced(signal, 700, load, () => !job.finished_at);
  const page = {
    story,
    signal,
    refresh,
    inspect: (step) => (inspect(step), reveal()),
    toTimeline: () => (log.scrollIntoView(), tabs.firstChild.focus({ preventScroll: true })),
    locate: (step) => (inspect(null), entries.showFrom(step)),
    fork: (step) => fork(job, step.after, `as they were before step ${step.number}`),
    workspace: workspaceOf(job, signal),
  };
  const top = summary(page);
  const chart = contextChart(story, signal, page.inspect);
  const result = outcome(page);
  const entries = timeline(page);
  const context = viewer(job, page);
  const panels = side(job, page);
  const unread = unreadMessages();
  const message = composer(id, () => ({ ...job, [job.finished_at ? "follow" : "steer"]: job }), {
    onSteered: (text) => (unread.add(text), refresh()),
    onSubmitted: openJob,
  });
  const findWaiting = waitingJobs();
  const pending = pendingList(signal, id);
  const views = [
    ["timeline", "Timeline"],
    ["context", "What the model saw"],
  ];
  const latestRequest = () => story.refused ?? (story.steps.length || (story.start ? story.nextRequest() : 0));
  const tabs = choice("View", views, "timeline", (view) =>
    inspect(view === "context" ? (lastSeen ?? latestRequest()) : null),
  );

  async function load() {
    const showUnread = unread.reload();
    const latest = await get(path`jobs/${id}`);
    if (story.delegated) children = await list("jobs", { parent: id });
    [job, waiting] = [latest, await findWaiting(latest)];
    draw();
    await showUnread([job]);
  }

  const draw = perFrame(() => {
    top.draw(job);
    result.draw(job);
    pending.show(waiting);
    panels.draw(job, children);
    message.draw();
    message.node.classList.toggle("pinned", !job.finished_at);
    if (!storyChanged) return;
    storyChanged = false;
    chart.draw();
    entries.draw();
    const request = linked.request && story.entries.find((item) => item.request?.after === linked.request)?.request;
    if (request || story.steps[linked.step - 1]) inspect(request || Number(linked.step));
  });

  /** Shows what the model saw at the step with this number, or in a request without a reply. null is the timeline. */
  function inspect(what) {
    const looking = what !== null;
    const step = typeof what === "number" ? what : null;
    const leftTimeline = looking && [entries, result].some(({ node }) => node.contains(document.activeElement));
    entries.node.hidden =
      entries.tools.hidden =
      result.node.hidden =
      unread.node.hidden =
      message.node.hidden =
        looking;
    context.node.hidden = context.tools.hidden = !looking;
    tabs.set(looking ? "context" : "timeline");
    chart.choose(step || null);
    if (looking) context.show(step === null ? what : story.steps[step - 1]);
    if (leftTimeline) tabs.lastChild.focus();
    [linked, lastSeen] = [{}, what || lastSeen];
    remember({ step: step || null, request: what?.after });
  }

  /** Scrolls so that the chart and the start of the step's messages are both in sight. */
  function reveal() {
    const { top } = context.node.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 200) (chart.node.hidden ? tabs : chart.node).scrollIntoView();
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

  const log = h("section.card.log", h("header", tabs, entries.tools, context.tools), entries.node, context.node);
  const split = h(
    "div.split",
    h("div.stack", result.node, unread.node, canContinue(job) && may("submit") && message.node, log),
  );
  const body = h("div.stack", related(job, signal), top.stats, split);
  // A narrow page has the panels and the result before the chart. They move in the document too, so that the keyboard
  // meets them where the eye does.
  function arrange() {
    split[NARROW.matches ? "prepend" : "append"](panels.node);
    (NARROW.matches ? log : split).before(chart.node);
  }
  NARROW.addEventListener("change", arrange, { signal });
  arrange();

  return h(
    "div.stack",
    top.head,
    pending.node, // only the heading, whose height is fixed, may stand above the cards
    body,
  );
}

// How a job stands now, with the reply that is being written, or how it ended.

import { h, show } from "../dom.js";
import { asText, capital } from "../format.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { button, reasonOf, text } from "../parts.js";
import { answer, liveMarkdown } from "./markdown.js";

const NEAR_END_PX = 24;
const LONG_ANSWER_CHARS = 2_000;

/** `page` has `story`, `workspace`, `signal`, `inspect(request)` and `toTimeline()`. */
export function outcome(page) {
  const { story, workspace, signal } = page;
  const draft = liveMarkdown({ workspace }, signal);
  const pane = h("div.writing", { tabindex: 0, role: "group", "aria-label": "The reply so far" }, draft.node);
  const [state, node] = [h("div"), h("div")];
  const live = h("section.card.outcome", state, pane);
  followGrowth(pane, draft.node, signal);
  return {
    node,
    draw(job) {
      const now = !story.end && activity(job, story);
      const end = story.end ?? (job.finished_at && !job.started_at && job);
      show(node, end ? "ended" : now && "live", () => (end ? ending(end, page) : live));
      show(state, now, standing);
      live.className = `card outcome ${now?.busy ? "running" : "queued"}`;
      pane.hidden = !story.draft;
      draft.show(story.draft);
    },
  };
}

/** Keeps the pane at its end as the content grows, unless the person has scrolled up to read. */
function followGrowth(pane, content, signal) {
  let height = 0;
  const growth = new ResizeObserver(() => {
    if (pane.scrollTop + pane.clientHeight >= height - NEAR_END_PX) pane.scrollTop = pane.scrollHeight;
    height = pane.scrollHeight;
  });
  growth.observe(content);
  signal.addEventListener("abort", () => growth.disconnect());
}

/** What an unfinished job is doing. Nothing where its pending calls say it all. */
export function activity(job, story) {
  if (job.finished_at || (job.status === "waiting" && job.pending.length)) return null;
  if (job.reason === "no_worker") {
    return {
      title: `No live worker has the agent ${job.agent} in mode ${job.mode}`,
      command: may("operator") && `airwing worker --mode ${job.mode}`,
    };
  }
  if (job.status !== "running") return { title: `${capital(job.status)}${job.reason ? `: ${reasonOf(job)}` : ""}` };
  const names = [...new Set(story.openCalls.filter((call) => !call.blocked).map((call) => call.name))];
  return {
    busy: true,
    title: names.length ? `Running ${names.join(", ")}` : story.draft ? "Writing" : "Asking the model",
  };
}

export const standing = ({ title, busy, command }) =>
  h(
    "div.standing",
    h("h2", busy ? h("span.spinner") : icon("pause"), title),
    command &&
      h(
        "p.soft",
        ["Start ", h("code", command), " with the agent's module in ", h("code", "AIRWING_AGENTS"), ". "],
        "The job waits for that, but soon fails if the mode has only workers that lack the agent.",
      ),
  );

function ending({ id, status, reason, error, output, citations }, { story, workspace, inspect, toTimeline }) {
  if (status === "succeeded") {
    const { body, tools } = answer(output, { workspace, at: id, citations });
    if (asText(output).length > LONG_ANSWER_CHARS) tools.prepend(button(".quiet.small", toTimeline, "To the timeline"));
    return h("section.card.outcome.succeeded", h("div.row", h("h2.grow", icon("done"), "Result"), tools), body);
  }
  const why = reasonOf({ status, reason });
  return h(
    "section.card.outcome",
    { class: status },
    h("h2", icon(status === "failed" ? "alert" : "stop"), capital(status), why && `: ${why}`),
    error && text("p.prose", error),
    story.refused &&
      h(
        "div",
        button(".small", () => inspect(story.refused), icon("eye"), "Inspect the request"),
      ),
  );
}

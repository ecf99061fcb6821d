// The end of a conversation while a job runs: what it is doing, and the reply that it is writing.

import { follow } from "../api.js";
import { fill, h, show } from "../dom.js";
import { cancel } from "../job/actions.js";
import { liveMarkdown } from "../job/markdown.js";
import { activity, standing } from "../job/outcome.js";
import { Story } from "../job/story.js";
import { may } from "../me.js";
import { trouble } from "../notices.js";
import { button } from "../parts.js";
import { jobHref } from "../routes.js";
import { perFrame } from "../timing.js";

export function liveJob(transcript, { workspace, signal, refresh }) {
  const draft = liveMarkdown({ workspace }, signal);
  const [state, tools] = [h("div.grow"), h("div.row")];
  const node = h("div.live", { hidden: true }, draft.node, h("div.row.ending", state, tools));
  let [job, story, following] = [null, new Story(), new AbortController()];

  function draw() {
    node.hidden = !job;
    show(state, job && activity(job, story), standing);
    // A finished reply stays until the transcript has it, or the page would jump.
    if (story.draft || Number(transcript.last) >= Number(story.lastId)) draft.show(story.draft);
  }
  const drawSoon = perFrame(draw);

  function start({ id }) {
    const [own, stop] = [story, AbortSignal.any([signal, following.signal])];
    const onEvents = (events) => {
      for (const event of events) own.apply(event);
      if (events.some((event) => event.type !== "text_delta")) refresh();
      drawSoon();
    };
    follow(id, stop, onEvents).catch((error) => trouble(follow, error, stop));
    fill(
      tools,
      h("a", { href: jobHref(id) }, "Open the job"),
      may("submit") && button(".link", () => cancel({ id }, refresh), "Cancel"),
    );
  }

  return {
    node,
    show(active) {
      if (active?.id !== job?.id) {
        following.abort();
        [story, following] = [new Story(), new AbortController()];
        if (active) start(active);
      }
      job = active;
      draw();
    },
  };
}

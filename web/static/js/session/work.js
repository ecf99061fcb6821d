// A stretch of steps with calls, as one line of a conversation. It opens to the calls themselves.

import { asTenant, path } from "../api.js";
import { fill, h, sync } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { stepBody } from "../job/entries.js";
import { Story } from "../job/story.js";
import { paced } from "../timing.js";

const STRETCH = 30;
const EVENTS_PER_PAGE = 200;

/** The node's `update()` shows the steps that `item` has gained. */
export function workRow(item, { session, tenant, workspace, signal }) {
  const story = new Story();
  const [gist, steps] = [h("span.line"), h("div.steps")];
  let [cursor, most] = [Number(item.id) - 1 || null, STRETCH];
  const more = h("button.link", { hidden: true, onclick: () => ((most += STRETCH), load()) }, "Show later steps");

  const load = paced(signal, 300, async () => {
    while (await readPage());
    sync(steps, story.steps, {
      key: (step) => step.id,
      version: (step) => step.version,
      render: (step) => h("div", stepBody(step, { story, workspace })),
    });
    more.hidden = item.steps <= most;
  });

  /** Whether there is more to read. */
  async function readPage() {
    const page = await asTenant(tenant).get(path`sessions/${session}/events`, { cursor, limit: EVENTS_PER_PAGE });
    for (const event of page.items) {
      const full = story.steps.length >= Math.min(most, item.steps);
      if (story.end || (full && ["model_replied", "job_started"].includes(event.type))) return false;
      if (event.type !== "model_replied" || event.calls.length) story.apply(event);
      cursor = event.id;
    }
    return Boolean(page.cursor);
  }

  const details = h("details", { ontoggle: () => update() }, h("summary", icon("right"), gist), steps, more);
  function update() {
    const tools = Object.entries(item.tools).map(([name, calls]) => (calls > 1 ? `${name} × ${calls}` : name));
    fill(gist, `${count(item.steps, "step")} · `, h("code", tools.join(", ")));
    if (details.open) load();
  }
  update();
  return Object.assign(h("li.work", details), { update });
}

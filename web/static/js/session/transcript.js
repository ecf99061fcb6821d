// The part of a session's conversation that has been read. It begins at the end, and grows both ways.

import { asTenant, path } from "../api.js";
import { prepare } from "../job/markdown.js";

export class Transcript {
  items = []; // oldest first
  jobs = new Map(); // by id, where the job still exists
  earlier = null; // the cursor of the stretch before, if there is one
  last = null; // the id of the last event that was read
  #read;

  constructor(session, tenant) {
    this.#read = async (query) => {
      const page = await asTenant(tenant).get(path`sessions/${session}/conversation`, query);
      await prepare(page.items.filter((item) => item.type === "model_replied").map((item) => item.content));
      for (const job of page.jobs) if (!this.jobs.get(job.id)?.finished_at) this.jobs.set(job.id, job);
      return page;
    };
  }

  /** Reads the end of the conversation, or what has followed it since. Returns the new items. */
  async readOn() {
    const [start, added] = [this.last === null, []];
    for (let before; before !== this.last;) {
      const page = await this.#read({ after: (before = this.last) });
      if (before === null) this.earlier = page.cursor;
      [this.items, this.last] = [joined(this.items, page.items), page.last];
      added.push(...page.items);
      if (start) break;
    }
    return added;
  }

  async readBack() {
    const page = await this.#read({ cursor: this.earlier });
    [this.items, this.earlier] = [joined(page.items, this.items), page.cursor];
  }
}

/** A stretch of work that two pages have cut in two is one again. */
function joined(first, second) {
  const [end, start] = [first.at(-1), second[0]];
  if (end?.type !== "work" || start?.type !== "work" || end.job_id !== start.job_id) return [...first, ...second];
  const tools = new Map(Object.entries(end.tools));
  for (const [name, calls] of Object.entries(start.tools)) tools.set(name, (tools.get(name) ?? 0) + calls);
  Object.assign(end, { steps: end.steps + start.steps, tools: Object.fromEntries(tools) });
  return [...first, ...second.slice(1)];
}

// Every approval and question that waits for a person.

import { list } from "../api.js";
import { h } from "../dom.js";
import { empty, heading } from "../parts.js";
import { showPending } from "../pending.js";
import { poll } from "../timing.js";

const MOST_JOBS = 200;

export function inboxPage({ signal }) {
  const cards = h("div.stack");
  const more = h(
    "p.soft",
    { hidden: true },
    `These are the newest ${MOST_JOBS} jobs. Older ones follow as you decide.`,
  );
  const nothing = h(
    "div.card",
    { hidden: true },
    empty(
      "inbox",
      "Nothing waits for you",
      h(
        "p",
        "Calls to a tool with ",
        h("code", "needs_approval=True"),
        " land here, and so do an agent's questions. A job that waits holds no worker.",
      ),
    ),
  );
  poll(signal, 1500, async () => {
    const jobs = await list("inbox", {}, MOST_JOBS);
    showPending(cards, jobs.toReversed());
    [nothing.hidden, more.hidden] = [jobs.length > 0, !jobs.more];
  });
  return h(
    "div.narrow",
    heading("Inbox", "Approvals and questions from all jobs and their children."),
    h("div.stack", cards, more, nothing),
  );
}

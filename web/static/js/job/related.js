// The links from a job to its conversation, to the job that it came from, and to those that came from it.

import { find, get, list, path } from "../api.js";
import { h, show } from "../dom.js";
import { icon } from "../icons.js";
import { tenantOf } from "../me.js";
import { button } from "../parts.js";
import { jobHref, sessionHref } from "../routes.js";
import { poll } from "../timing.js";

const FIRST_DERIVED = 6;
const POLL_MS = 5000;

// For each kind of origin: its icon, and its words on the job that was made and on the job that it was made from.
export const ORIGINS = {
  retry: { mark: "retry", back: "Retry of", on: "Retried as" },
  fork: { mark: "fork", back: "Forked from", on: "Forked as" },
  replay: { mark: "play", back: "Replay of", on: "Replayed as" },
};
const OTHER = { mark: "child", back: "Made from", on: "Led to" };

/** The address of a job's session. */
export const conversationOf = (job) => sessionHref({ session: job.session, tenant: tenantOf(job) });

export function related(job, signal) {
  const node = h("nav.related", { "aria-label": "Related jobs" });
  let most = FIRST_DERIVED;
  let origin; // null if it has been deleted
  const kindOf = (made) => ORIGINS[made.origin_kind] ?? OTHER;
  // A retry or a replay has this job's own title, which would not tell one from another.
  const link = (mark, label, { id, title, status, agent }) => ({
    mark,
    label,
    id,
    status,
    title:
      title === job.title ? [agent !== job.agent && agent, id.slice(0, 8), status].filter(Boolean).join(" · ") : title,
  });

  async function load() {
    if (job.origin && origin === undefined) origin = await find(path`jobs/${job.origin}`);
    const [{ previous, next }, derived] = await Promise.all([
      get(path`jobs/${job.id}/neighbours`),
      list(path`jobs/${job.id}/derived`, {}, most),
    ]);
    const links = [
      job.origin &&
        link(kindOf(job).mark, kindOf(job).back, origin ?? { id: "", title: "a job that has been deleted" }),
      previous && previous.id !== job.origin && link("left", "Follows", previous),
      next && next.origin !== job.id && link("right", "Followed by", next),
      ...derived.toReversed().map((made) => link(kindOf(made).mark, kindOf(made).on, made)),
    ];
    draw(links.filter(Boolean), derived.more);
  }

  const draw = (links, more) =>
    show(node, { links, more }, () =>
      h(
        "div.tags",
        h("a.button.small", { href: conversationOf(job) }, icon("sessions"), "Conversation"),
        links.map(({ mark, label, id, title, status }) =>
          h(
            id ? "a.button.small" : "span.button.small",
            { href: id ? jobHref(id) : null, title, class: status },
            icon(mark),
            h("span.soft", label),
            " ",
            h("bdi.line", title),
          ),
        ),
        more && button(".quiet.small", () => ((most *= 4), load()), "Show more"),
      ),
    );

  draw([], false);
  poll(signal, POLL_MS, load);
  return node;
}

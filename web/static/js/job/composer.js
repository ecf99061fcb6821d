// The box that steers a job or goes on with a session, and the messages from it that the model has not read yet.

import { asTenant, list, parse, path } from "../api.js";
import { h, sync } from "../dom.js";
import { draftForm } from "../forms.js";
import { pill, text } from "../parts.js";
import { carriedOver } from "./actions.js";

/**
 * `state()` gives the `session` and its `tenant`, the job to `steer` if there is one, and else any job to `follow`.
 * `onSteered(text)` and `onSubmitted(job)` hear of a success.
 */
export function composer(name, state, { onSteered, onSubmitted }) {
  const input = h("textarea", { name: "text", rows: 1, required: true, "aria-label": "Message" });

  async function send({ text: content }, key) {
    // A repeat must be the very same request, even if the job has ended, or the follow-up has begun, in the meantime.
    const slot = `airwing.sending ${key}`;
    const { session, tenant, steer, follow } = state();
    const fresh = steer ? { steer: steer.id } : { job: { ...(follow && carriedOver(follow)), session } };
    sessionStorage.setItem(slot, sessionStorage.getItem(slot) ?? JSON.stringify(fresh));
    const target = parse(sessionStorage.getItem(slot));
    const { post } = asTenant(tenant);
    try {
      if (target.job) onSubmitted(await post("jobs", { ...target.job, prompt: content, idempotency_key: key }));
      else {
        await post(path`jobs/${target.steer}/messages`, { text: content, idempotency_key: key });
        onSteered(content);
      }
      sessionStorage.removeItem(slot);
    } catch (error) {
      if (error.status >= 400 && error.status < 500 && error.status !== 401) sessionStorage.removeItem(slot);
      throw error;
    }
  }

  return {
    node: draftForm(
      `message ${name}`,
      ".row.composer",
      send,
      input,
      h("button.primary", { title: "Ctrl+Enter" }, "Send"),
    ),
    draw: () => (input.placeholder = state().steer ? "Steer the running job…" : "Follow up in this session…"),
  };
}

export function unreadMessages() {
  const node = h("ol.unread", { "aria-label": "Not read yet" });
  let [texts, sent, kept] = [[], 0, false];
  const row = ({ content }) =>
    h(
      "li.said",
      text("p.prose", content, 500),
      h(
        "div.row",
        pill("waiting", "Unread"),
        h("small.grow", kept ? "Kept for the session's next job" : "The model reads it before its next step"),
      ),
    );
  const draw = () =>
    sync(
      node,
      texts.map((content, index) => ({ content, index, kept })),
      { key: ({ index }) => index, render: row },
    );
  return {
    node,
    add(content) {
      [texts, kept] = [[...texts, content], false];
      sent++;
      draw();
    },
    /** Call before the jobs are read. What it returns shows their unread messages, unless one was sent in between. */
    reload() {
      const before = sent;
      return async (jobs) => {
        const holders = jobs.filter((job) => job.unread > 0);
        const found = await Promise.all(holders.map((job) => list(path`jobs/${job.id}/messages`)));
        if (sent !== before) return;
        [texts, kept] = [found.flat().map((each) => each.text), holders.every((job) => job.finished_at)];
        draw();
      };
    },
  };
}

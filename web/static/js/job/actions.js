// What a person can do to a job: cancel, retry, fork, steer, follow up, and take its export.

import { asTenant, path, post } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { toast } from "../notices.js";
import { button, dialog, field, form } from "../parts.js";
import { jobHref } from "../routes.js";
import { save } from "./files.js";

const open = (job) => void (location.hash = jobHref(job.id));

export function actions(job, { story, refresh }) {
  if (!may("submit")) return [];
  const retriable = ["failed", "cancelled"].includes(job.status) && !job.parent;
  return [
    job.started_at && button("", () => fork(job, story.lastId, "as it stands now"), icon("fork"), "Fork"),
    retriable && button(".primary", async () => open(await post(path`jobs/${job.id}/retry`)), icon("retry"), "Retry"),
    !job.finished_at && button(".danger", () => cancel(job, refresh), icon("stop"), "Cancel"),
  ];
}

function cancel(job, refresh) {
  async function confirm() {
    await post(path`jobs/${job.id}/cancel`);
    node.close();
    refresh();
  }
  const node = dialog(
    "Cancel this job?",
    form(
      ".fields",
      confirm,
      h("p", "It ends now, with its children. Its work so far is kept, and a retry goes on from there."),
      h(
        "footer",
        button("", () => node.close(), "Keep it"),
        h("button.danger", "Cancel the job"),
      ),
    ),
  );
}

/** Asks for a prompt, and runs it in a copy of the session up to the event `at`. */
export function fork(job, at, when) {
  let session = null; // kept, so that a prompt that is refused leaves no second copy behind
  const api = asTenant(job.tenant);
  async function submit({ prompt }) {
    session ??= (await api.post(path`sessions/${job.session}/fork`, { at })).id;
    open(await api.post("jobs", { ...carriedOver(job), prompt, session }));
  }
  dialog(
    "Fork",
    form(
      ".fields",
      submit,
      h("p", `A new session gets this one's history and files ${when}, and its notes of now. This job stays as it is.`),
      field(
        "Prompt",
        h("textarea", {
          name: "prompt",
          rows: 4,
          required: true,
          autofocus: true,
          placeholder: "What should the agent do from there?",
        }),
      ),
      h("footer", h("button.primary", "Fork and run")),
    ),
  );
}

/**
 * Instructions and tools can depend on the metadata, and a job that goes on must not slip its caps.
 * The agent and mode of a job that took no step may be mistyped, so the session decides those.
 */
const carriedOver = ({ agent, mode, steps, metadata, limits, group }) => ({
  ...(steps > 0 && { agent, mode }),
  metadata,
  limits,
  group,
});

/** Steers the job while it runs, and follows it up in the same session once it has ended. */
export function composer(current) {
  const input = h("textarea", { name: "text", rows: 1, required: true, "aria-label": "Message" });
  async function send({ text }) {
    const job = current();
    if (job.finished_at)
      return open(await asTenant(job.tenant).post("jobs", { ...carriedOver(job), prompt: text, session: job.session }));
    await post(path`jobs/${job.id}/messages`, { text });
    input.value = "";
    toast("Sent. The model reads it before its next step.");
  }
  return {
    node: form(".row.composer", send, input, h("button", "Send")),
    draw: () =>
      (input.placeholder = current().finished_at
        ? "Follow up in this session…"
        : "Steer the job: the model reads this before its next step…"),
  };
}

export async function exportSession({ session, tenant }) {
  save(`${session}.json`, JSON.stringify(await asTenant(tenant).get(path`sessions/${session}/export`)));
}

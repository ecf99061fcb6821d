// What a person can do to a job: cancel it, retry it, fork it, and take its export.

import { asTenant, find, path, post } from "../api.js";
import { h } from "../dom.js";
import { draftForm } from "../forms.js";
import { icon } from "../icons.js";
import { may } from "../me.js";
import { replayActions } from "../pages/comparison.js";
import { button, confirmation, dialog, field } from "../parts.js";
import { jobHref } from "../routes.js";
import { save } from "./files.js";
import { isReplay } from "./kinds.js";
import { mayRetry, retryButton } from "./retry.js";

export const openJob = (job) => void (location.hash = jobHref(job.id));

export function actions(job, { story, refresh }) {
  if (!may("submit")) return replayActions(job);
  return [
    ...replayActions(job),
    story.start && button("", () => fork(job, story.lastId, "as it stands now"), icon("fork"), "Fork"),
    mayRetry(job) && retryButton(".primary", job, () => story.start?.limits, openJob),
    !job.finished_at && button(".danger", () => cancel(job, refresh), icon("stop"), "Cancel"),
  ];
}

export const cancel = (job, refresh) =>
  void confirmation(
    "Cancel this job?",
    "It ends now, with its children. Its work so far is kept, and a retry goes on from there.",
    "Cancel the job",
    () => post(path`jobs/${job.id}/cancel`).then(() => void refresh()),
  );

/** Asks for a prompt, and runs it in a copy of the session up to the event `at`. */
export function fork(job, at, when, onForked = openJob) {
  const api = asTenant(job.tenant);
  async function submit({ prompt }, key) {
    // A repeat forks where the first try did, though a running job has gone on since.
    const slot = `airwing.forking ${key}`;
    sessionStorage.setItem(slot, sessionStorage.getItem(slot) ?? at);
    const copy = { at: sessionStorage.getItem(slot), idempotency_key: key };
    const session = (await api.post(path`sessions/${job.session}/fork`, copy)).id;
    const like = await asRealWork(job);
    // The session has its latest job's knowledge, which may not be this job's.
    const { knowledge, notebook } = like;
    const own = { knowledge, knowledge_filter: job.knowledge_filter ?? {}, notebook, forked_from: job.id };
    onForked(await api.post("jobs", { ...carriedOver(like), ...own, prompt, session, idempotency_key: key }));
    sessionStorage.removeItem(slot);
  }
  dialog(
    "Fork",
    draftForm(
      `fork ${job.id} ${when}`,
      ".fields",
      submit,
      h("p", `A new session gets this one's history and files ${when}, and its notes of now. This job stays as it is.`),
      isReplay(job) && h("p.warning", "A fork of a replay is an ordinary job. Its tools run for real."),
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

/** A replay has a low priority and no metadata, group or notebook. Work that goes on from it takes its original's. */
async function asRealWork(job) {
  if (!isReplay(job) || !job.origin) return job;
  const { metadata, group, priority, notebook } = (await find(path`jobs/${job.origin}`)) ?? job;
  return { ...job, metadata, group, priority, notebook };
}

/**
 * Instructions and tools can depend on the metadata, and a job that goes on must not slip its caps.
 * The agent and mode of a job that took no step may be mistyped, so the session decides those.
 */
export const carriedOver = ({ agent, mode, steps, metadata, limits, group, priority }) => ({
  ...(steps > 0 && { agent, mode }),
  metadata,
  limits,
  group,
  priority,
});

export async function exportSession({ session, tenant }) {
  save(`${session}.json`, JSON.stringify(await asTenant(tenant).get(path`sessions/${session}/export`)));
}

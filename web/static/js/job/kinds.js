// What the console can tell of a job or a session from its info alone.

const TITLE_CHARS = 120; // the server keeps this much of a prompt

/** A replay's children count too. */
export const isReplay = (job) => job.origin_kind === "replay";

/** Whether a person can steer it, retry it, or follow it up. */
export const canContinue = (job) => !job.parent && !isReplay(job);

/** The title, with a sign that the prompt is longer. */
export const titleOf = ({ title }) => ([...title].length >= TITLE_CHARS ? `${title.trimEnd()}…` : title);

/** Whether a person named the session. Otherwise it has its job's id, or a made-up one. */
export const isNamed = (session, latestJob) => session !== latestJob && !/^[0-9a-f]{20,}$/.test(session);

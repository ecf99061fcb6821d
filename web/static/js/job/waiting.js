// Finds the calls that wait for a person in a job and below it.

import { get, path } from "../api.js";

/** Returns a function from a job to what `pendingList` shows: the job, and each descendant with one call of its own. */
export function waitingJobs() {
  const askers = new Map();
  return async (job) => {
    for (const { job_id: id } of job.children_pending) if (!askers.has(id)) askers.set(id, await get(path`jobs/${id}`));
    return [job, ...job.children_pending.map((call) => ({ ...askers.get(call.job_id), pending: [call] }))];
  };
}

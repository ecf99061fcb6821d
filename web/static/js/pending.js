// The list of calls that wait for a person, for the inbox and the job page. A card keeps its place in it: a new one
// goes last, and one that is decided stays, with its outcome.

import { eventsSoFar, get, path } from "./api.js";
import { callCard } from "./card.js";
import { h } from "./dom.js";
import { holdUnderLastPress, holdWithin } from "./guard.js";
import { paced } from "./timing.js";

const LOOKUP_MS = 1000;
const LOOKUPS_PER_ROUND = 10;

// A call that was approved may go on to ask a question, under the same id.
const keyOf = (jobId, call) => JSON.stringify([jobId, call.id, call.kind]);

/** `here` is the id of the job whose page this is, which needs no link. */
export function pendingList(signal, here) {
  const node = h("div.stack.cards");
  const entries = new Map();
  const cleared = new Set(); // keys that a slow poll must not bring back
  const unresolved = new Set(); // entries whose outcome is yet to be read from their job's log
  const lookUp = paced(signal, LOOKUP_MS, lookUpSome, () => unresolved.size > 0);
  let shown = false;

  // Only a person changes a card's size, with "Show more" or the window's width. That moves the cards below it.
  const measured = new WeakSet();
  const resizes = new ResizeObserver((changes) => {
    if (changes.some(({ target }) => target.isConnected && measured.has(target))) holdWithin(node);
    for (const { target } of changes) measured.add(target);
  });
  signal.addEventListener("abort", () => resizes.disconnect());

  function add(job, call) {
    const entry = { jobId: job.id, call, logged: false, after: null, waitsFor: null };
    const onDecided = (outcome) => {
      // The server also accepts a decision that someone else made first, so the log has the last word on who it was.
      if (entry.logged) return;
      entry.card.close(outcome);
      unresolved.add(entry);
      lookUp();
    };
    entry.card = callCard(job, call, { linked: job.id !== here, onDecided });
    entries.set(keyOf(job.id, call), entry);
    node.append(entry.card.node);
    resizes.observe(entry.card.node);
    if (shown) holdWithin(entry.card.node);
    // Its approval is over. Left open until the log is read, that card's Deny would decline the question.
    const approval = call.kind === "question" && entries.get(keyOf(job.id, { ...call, kind: "approval" }));
    if (approval && approval.card.open) {
      approval.card.close({ verdict: "approved" });
      unresolved.add(approval);
    }
  }

  async function lookUpSome() {
    for (const entry of [...unresolved].slice(0, LOOKUPS_PER_ROUND)) {
      unresolved.delete(entry);
      unresolved.add(entry); // to the back, so that each gets its turn
      const outcome = await outcomeOf(entry);
      if (outcome) {
        entry.logged = true;
        entry.card.close(outcome);
      }
      if (outcome || entry.card.open) unresolved.delete(entry);
    }
  }

  return {
    node,
    /** Adds a card for each new call of these jobs, and finds out what became of the calls that are missing. */
    show(jobs) {
      const listed = new Set();
      for (const job of jobs) {
        for (const call of job.pending) {
          const key = keyOf(job.id, call);
          listed.add(key);
          if (!entries.has(key) && !cleared.has(key)) add(job, call);
        }
      }
      for (const [key, entry] of entries) {
        entry.card.drawAge();
        if (entry.card.open && !listed.has(key)) unresolved.add(entry);
      }
      if (unresolved.size) lookUp();
      if (!shown) holdUnderLastPress();
      shown = true;
    },
    clearDecided() {
      for (const [key, entry] of entries) {
        if (entry.card.open) continue;
        resizes.unobserve(entry.card.node);
        entry.card.node.remove();
        unresolved.delete(entry);
        entries.delete(key);
        cleared.add(key);
      }
      holdWithin(node);
    },
  };
}

/** The call's outcome as its job's log has it, or null while the log has none. */
async function outcomeOf(entry) {
  const { jobId, call, card } = entry;
  try {
    if (card.open) {
      // A call that is missing from one page of the inbox may still wait.
      const { pending } = await get(path`jobs/${jobId}`);
      if (pending.some(({ id, kind }) => id === call.id && kind === call.kind)) return null;
    }
    for (const event of await eventsSoFar(jobId, entry.after)) {
      if (event.type === "job_ended") return { verdict: event.status };
      if (event.call_id === call.id) {
        if (event.type === "call_waiting") entry.waitsFor = event.kind;
        if (event.type === "call_decided" && entry.waitsFor === call.kind) return event;
      }
      entry.after = event.id;
    }
  } catch (error) {
    if (error.status !== 404) throw error;
    return { verdict: "deleted" };
  }
  // A decision joins the log only when a worker takes the job.
  if (card.open) card.close({ verdict: "unknown" });
  return null;
}

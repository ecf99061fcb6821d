// Results that follow what a person types. An older result never passes for the answer to a newer search.

import { fill, h } from "./dom.js";
import { paced, pause } from "./timing.js";

const TYPING_MS = 200;

/**
 * `load(signal)` fetches and draws into `content`. Its signal aborts once the search has changed. It runs at once,
 * and again after each rest of `restMs()`, unless that gives null.
 *
 * Returns `{ node, changed, reload }`. `changed()` fades the results until the new ones are there, and `reload()` asks
 * for the same search again.
 */
export function liveSearch(signal, content, load, restMs = () => null) {
  const status = h("div.searching", { role: "status" });
  const found = h("div.found", content);
  let run = new AbortController();

  function supersede() {
    run.abort();
    run = new AbortController();
    return AbortSignal.any([signal, run.signal]);
  }

  function start(stop) {
    const rest = restMs();
    async function attempt() {
      try {
        await load(stop);
      } catch (error) {
        // A filter is not valid until it has been typed to its end, which is no cause for a banner.
        if (stop.aborted || error.transient || !found.inert) throw error;
        return void fill(status, h("span.problem", error.message));
      }
      found.inert = false;
      fill(status);
    }
    paced(stop, rest ?? 0, attempt, () => rest !== null)();
  }

  function fade(words) {
    found.inert = true;
    fill(status, h("span.spinner"), words);
  }

  fade("Loading…");
  start(supersede());
  return {
    node: h("div.searched", status, found),
    reload: () => start(supersede()),
    changed() {
      const stop = supersede();
      fade("Searching…");
      pause(TYPING_MS).then(() => start(stop));
    },
  };
}

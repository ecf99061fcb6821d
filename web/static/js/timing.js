// Waiting, polling and throttling.

import { trouble } from "./notices.js";

const SLOW_MS = 8000;
const REST_PER_WORK = 4;
const LONGEST_REST_MS = 60_000;
const SLOW = { message: "The server is not answering. What you see may be out of date.", silent: true };

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function whenVisible() {
  while (document.hidden)
    await new Promise((seen) => document.addEventListener("visibilitychange", seen, { once: true }));
}

/** Waits for `work`, with a banner while it takes long: a server that hangs sends no error. */
export async function watched(signal, work) {
  const timer = setTimeout(() => signal.aborted || trouble(work, SLOW, signal), SLOW_MS);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    trouble(work, null);
  }
}

/**
 * Returns a function that asks for `load` to run: never twice at once, and with `ms` of rest between two runs.
 * While `again()` holds, it also runs unasked. A failure is shown in the banner, and tried again.
 *
 * A load that is slow twice in a row, and that is about to run unasked, first rests four times as long as it took. So
 * an open tab cannot keep a busy server busy.
 */
export function paced(signal, ms, load, again = () => false) {
  let [wanted, running, took] = [false, false, [0, 0]];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while ((wanted || again()) && !signal.aborted) {
      wanted = false;
      const began = performance.now();
      try {
        await watched(signal, load());
        trouble(load, null);
        took = [took[1], performance.now() - began];
      } catch (error) {
        wanted = Boolean(error.transient);
        if (!signal.aborted) trouble(load, error, signal);
      }
      await pause(wanted ? Math.max(ms, 1000) : ms);
      const restEnds = performance.now() - ms + Math.min(REST_PER_WORK * Math.min(...took), LONGEST_REST_MS);
      while (!wanted && again() && performance.now() < restEnds) await pause(ms);
      await whenVisible();
    }
    running = false;
  };
}

/** Runs `load` now, and every `ms` until the page is left. */
export const poll = (signal, ms, load) => void paced(signal, ms, load, () => true)();

/** Returns a function that has `draw` run once before the next frame, however often it is called. */
export function perFrame(draw) {
  let frame = 0;
  return () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw();
    });
  };
}

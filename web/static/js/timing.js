// Waiting, polling, and doing a thing no more often than it is worth.

import { trouble } from "./notices.js";

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function whenVisible() {
  while (document.hidden)
    await new Promise((seen) => document.addEventListener("visibilitychange", seen, { once: true }));
}

/**
 * Returns a function that asks for `load` to run: never twice at once, and with `ms` of rest between two runs.
 * While `again()` holds, it also runs unasked. A failure is shown in the banner, and tried again.
 */
export function paced(signal, ms, load, again = () => false) {
  let [wanted, running] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while ((wanted || again()) && !signal.aborted) {
      wanted = false;
      try {
        await load();
        trouble(load, null);
      } catch (error) {
        wanted = Boolean(error.passing);
        if (!signal.aborted) trouble(load, error, signal);
      }
      await pause(wanted ? Math.max(ms, 1000) : ms);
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

// A session as one conversation, live, with the calls that wait in it and a box to go on.

import { asTenant, get, path } from "../api.js";
import { h, show, sync } from "../dom.js";
import { holdWithin } from "../guard.js";
import { icon } from "../icons.js";
import { exportSession } from "../job/actions.js";
import { composer, unreadMessages } from "../job/composer.js";
import { workspaceOf } from "../job/files.js";
import { canContinue, isNamed, titleOf } from "../job/kinds.js";
import { waitingJobs } from "../job/waiting.js";
import { may, tenantOf } from "../me.js";
import { button, empty } from "../parts.js";
import { pendingList } from "../pending.js";
import { href, jobHref, setTitle } from "../routes.js";
import { paced, poll } from "../timing.js";
import { liveJob } from "./live.js";
import { drawRow, rowsOf } from "./rows.js";
import { Transcript } from "./transcript.js";

const RECENT_JOBS = 20;
const NEAR_END_PX = 40;

export async function conversationPage({ id: session, params, place, signal }) {
  const tenant = (may("operator") && params.tenant) || null;
  const transcript = new Transcript(session, tenant);
  let recent = []; // the session's latest jobs, newest first
  let active = null; // the job that runs, or is next to
  let drawnAt = null; // the last event that the rows have been drawn for
  const refresh = paced(signal, 250, load);
  const owns = (job) => job.session === session && tenantOf(job) === tenant;
  const wentOn = () => (toEnd(), refresh());
  const page = { session, tenant, signal, refresh, wentOn, owns, workspace: workspaceOf({ session, tenant }, signal) };

  const [head, rows] = [h("div.session-head"), h("ol.turns", { tabindex: -1 })];
  const nothing = empty("sessions", "Nothing has been said yet");
  const earlier = button(".small.earlier", showEarlier, "Show earlier messages");
  const live = liveJob(transcript, page);
  const pending = pendingList(signal);
  const findWaiting = waitingJobs();
  const unread = unreadMessages();
  const state = () => ({ session, tenant, steer: active, follow: latestJob() });
  const message = composer(JSON.stringify([tenant, session]), state, {
    onSteered: (text) => (unread.add(text), wentOn()),
    onSubmitted: (job) => ((active ??= job), wentOn()),
  });

  async function load() {
    const showUnread = unread.reload();
    // The jobs come first, so one that has started by then is in the log.
    const listed = await asTenant(tenant).list("jobs", { session }, RECENT_JOBS);
    const added = await transcript.readOn();
    recent = listed.filter(owns);
    const last = transcript.items.at(-1);
    const logged = last?.type !== "job_ended" && transcript.jobs.get(last?.job_id);
    const next = logged && owns(logged) && !logged.finished_at ? logged : unlogged().find(isNext);
    active = next ? await get(path`jobs/${next.id}`) : null;
    const waiting = active ? await findWaiting(active) : [];
    if (!active || added.some(({ type }) => type === "call_decided" || type === "job_started")) clearDecided();
    pending.show(waiting);
    draw();
    await showUnread(recent.toReversed());
  }

  /** The conversation itself has the decision by now. */
  function clearDecided() {
    const focused = document.activeElement;
    pending.clearDecided();
    if (!focused.isConnected) rows.focus({ preventScroll: true });
  }

  /** The job that a follow-up is like. For a fork without jobs, that is the last that it copied. */
  function latestJob() {
    const copied = transcript.jobs.get(transcript.items.at(-1)?.job_id);
    return recent[0] ?? (copied && tenantOf(copied) === tenant ? copied : null);
  }

  /** The recent jobs that have put nothing in the log, oldest first. */
  const unlogged = () => recent.filter((job) => !transcript.jobs.has(job.id) && !job.steps).reverse();
  const isNext = (job) => !job.finished_at && job.reason !== "delayed";

  function draw() {
    const list = rowsOf(transcript, unlogged());
    sync(rows, list, { key: (row) => row.id, version: (row) => row.version, render: (row) => drawRow(row, page) });
    if (drawnAt !== transcript.last) for (const row of rows.children) row.update?.();
    drawnAt = transcript.last;
    [earlier.hidden, nothing.hidden] = [!transcript.earlier, list.length > 0 || Boolean(transcript.earlier)];
    const { agent, mode, parent } = recent[0] ?? {};
    const title = recent.length && !isNamed(session, recent[0].id) ? titleOf(recent.at(-1)) : session;
    show(head, { title, agent, mode, parent }, (latest) => header(session, tenant, latest));
    live.show(active && transcript.jobs.has(active.id) ? active : null);
    message.node.hidden = !recent.every(canContinue) || !may("submit");
    message.draw();
  }

  async function showEarlier() {
    await transcript.readBack();
    const anchor = rows.lastElementChild;
    const top = anchor?.getBoundingClientRect().top;
    place.reading = true;
    draw();
    if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
    if (earlier.hidden) rows.focus({ preventScroll: true });
  }

  await load();
  signal.throwIfAborted();
  setTitle(session);
  poll(signal, 1500, async () => void refresh());
  message.node.classList.add("pinned");
  const above = h("div.transcript", earlier, nothing, rows, live.node, unread.node);
  // By Tab alone, the end lies behind every link and button of the conversation.
  const skip = button(".skip", skipToEnd, "Skip to the end of the conversation");
  function skipToEnd() {
    toEnd();
    const fields = node.querySelectorAll(
      ".pending:not(.decided) :is(input, textarea), .composer:not([hidden]) textarea",
    );
    (fields[0] ?? [...above.querySelectorAll("a, button")].findLast((each) => each.checkVisibility()))?.focus();
  }
  const node = h("div.narrow.conversation", skip, head, above, pending.node, message.node);
  const toEnd = stayAtEnd(node, place, signal);
  const moves = new ResizeObserver(() => holdWithin(pending.node)); // the cards stand below text that grows
  moves.observe(above);
  signal.addEventListener("abort", () => moves.disconnect());
  return node;
}

/** Keeps the window at the end as `node` grows, unless the person is `reading` above. Returns a way back there. */
function stayAtEnd(node, place, signal) {
  const root = document.documentElement;
  let lastY = 0;
  const keep = () => place.reading || (scrollTo(0, root.scrollHeight), (lastY = scrollY));
  const onScroll = () => {
    if (scrollY + innerHeight >= root.scrollHeight - NEAR_END_PX) place.reading = false;
    else if (scrollY < lastY) place.reading = true;
    lastY = scrollY;
  };
  const growth = new ResizeObserver(keep);
  growth.observe(node);
  addEventListener("scroll", onScroll, { signal });
  // What a person opens must not be scrolled away from under them.
  node.addEventListener(
    "click",
    ({ target }) => target.closest(".turns :is(summary, button)") && (place.reading = true),
  );
  signal.addEventListener("abort", () => growth.disconnect());
  return () => ((place.reading = false), keep());
}

function header(session, tenant, { title, agent, mode, parent }) {
  const fact = (name, value) => value && h("span.line", `${name} `, h("bdi", value));
  return h(
    "header.heading",
    h(
      "div",
      h(
        "div.row",
        h("a.up", { href: href("sessions", { tenant }) }, "Sessions"),
        icon("right"),
        h("h1.line", { title }, h("bdi", title)),
      ),
      h(
        "p.row.session-facts",
        title !== session && h("code.line.roomy", session),
        fact("Tenant", tenant),
        fact("Agent", agent),
        fact("Mode", mode),
        parent && h("a", { href: jobHref(parent) }, "Parent job"),
      ),
    ),
    h(
      "div.actions",
      h("a.button", { href: href("jobs", { session, tenant }) }, icon("jobs"), "Its jobs"),
      button("", () => exportSession({ session, tenant }), icon("offload"), "Export"),
    ),
  );
}

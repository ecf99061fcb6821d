// Folds a job's events into what its page shows: the timeline's entries, and the steps with their marks.

import { count, duration, number, tokensOf, words } from "../format.js";
import { spent } from "./usage.js";

/** The kinds of mark, in the order of the chart's lanes, with each lane's name. */
export const MARKS = {
  offload: "Offloads",
  mask: "Masks",
  summary: "Summaries",
  rewind: "Rewinds",
  child: "Children",
  takeover: "Takeovers",
};

const PAUSES = {
  approval: "Waiting for approval",
  question: "Waiting for an answer",
  child: "Waiting for a child job",
  callback: "Waiting for a callback",
  sleep: "Sleeping",
};
const REFUSALS = /^(model_|rate_limited|context_overflow)/; // the reasons of jobs whose last request failed
const MASKED = { results: "old result", arguments: "long call", replies: "long message", messages: "long message" };

export class Story {
  start = null; // the job_started event
  end = null; // the job_ended event
  entries = []; // steps, and the notes between them
  steps = [];
  summaries = []; // the usage of each
  refused = null; // the request that ended the job
  draft = "";
  windowTokens = 0;
  lastId = null;
  delegated = false;
  #calls = new Map();
  #coming = []; // marks whose effect the next step is the first to see

  apply(event) {
    if (event.type === "text_delta") return void (this.draft += event.text);
    this.draft = "";
    if (event.type === "reply_restarted") return;
    const call = this.#calls.get(event.call_id);
    if (call) this.#changeCall(call, event);
    else this.#add(event);
    this.lastId = event.id;
  }

  get openCalls() {
    return this.end ? [] : (this.steps.at(-1)?.calls.filter((call) => !call.result) ?? []);
  }

  /** The request that follows the events so far. It has no reply, so it is no step. */
  nextRequest(error) {
    return { number: this.steps.length + 1, after: this.lastId, error };
  }

  #changeCall(call, event) {
    const { step } = call;
    step.version++;
    if (event.type === "call_decided") [call.decision, call.blocked] = [event, false];
    if (event.type === "call_progress") call.progress = event.text;
    if (event.type === "call_rewritten") call.rewritten = event.arguments;
    if (event.type === "call_waiting") {
      [call.wait, call.blocked] = [event, true];
      if (event.child_id) {
        this.delegated = true;
        step.marks.push({ kind: "child", text: "Gave a task to a child job" });
      }
    }
    if (event.type === "call_finished") {
      call.result = event;
      if (event.path) step.marks.push({ kind: "offload", text: `Offloaded the output of ${event.name} to a file` });
    }
  }

  #add(event) {
    const note = (kind, text, more) =>
      this.entries.push({ id: event.id, time: event.time, version: 0, kind, text, ...more });
    const mark = (kind, text, more) => {
      note(kind, text, more);
      this.#coming.push({ kind, text: more?.facts ? `${text} (${more.facts})` : text, before: event.tokens_before });
    };
    const freed = () => `${number(event.tokens_before)} → ${number(event.tokens_after)} tokens`;
    switch (event.type) {
      case "job_started":
        [this.start, this.windowTokens] = [event, event.window_tokens];
        return note("person", event.continues ? "Retried, going on from the job before" : "Prompt", {
          body: event.prompt,
          attachments: event.attachments,
          file: event.path,
        });
      case "model_replied":
        return this.#addStep(event);
      case "message_added":
        return note(
          event.source === "user" ? "person" : "flag",
          event.source === "user" ? "Message" : `Message to the model (${words(event.source)})`,
          { body: event.content, file: event.path },
        );
      case "masked":
        return mark("mask", `Masked ${count(event.count, MASKED[event.what] ?? "message")}: ${freed()}`);
      case "images_masked":
        if (event.reason === "room") return mark("mask", `Masked ${count(event.images.length, "image")}: ${freed()}`);
        return note("alert", `Left out ${count(event.images.length, "image")} (${words(event.reason)})`, {
          body: event.error,
        });
      case "summarised":
        if (tokensOf(event.usage)) this.summaries.push(event.usage);
        return mark(
          "summary",
          `Summarised ${count(event.stop - event.kept.length, "message")}${event.fallback ? " from excerpts" : ""}: ${freed()}`,
          { body: event.content, facts: tokensOf(event.usage) ? spent(event.usage) : null },
        );
      case "rewound":
        this.#coming.push({
          kind: "rewind",
          text: `Rewound to checkpoint ${event.checkpoint}`,
          before: this.steps.at(-1)?.tokens,
        });
        return note("rewind", `Rewound to checkpoint ${event.checkpoint}`, { body: event.message });
      case "window_corrected":
        this.windowTokens = event.window_tokens;
        return note(
          "alert",
          `The provider refused the request as too long. The window is ${number(event.window_tokens)} tokens`,
        );
      case "model_failed":
        return note(
          "alert",
          `${event.model} failed (${words(event.kind)})${event.retry_seconds ? `, next try in ${duration(event.retry_seconds)}` : ""}`,
          { body: event.error, request: this.nextRequest(event.error) },
        );
      case "job_paused":
        return note("pause", PAUSES[event.reason] ?? `Paused (${words(event.reason)})`);
      case "job_resumed":
        return event.takeover
          ? mark("takeover", `Lost its worker, and ${event.worker || "another"} took over`)
          : note("play", event.worker ? `Resumed on ${event.worker}` : "Resumed");
      case "job_ended": {
        this.end = event;
        if (this.start && REFUSALS.test(event.reason)) this.refused = this.nextRequest(event.error);
        if (this.steps.length) this.steps.at(-1).version++;
        const why = event.reason && event.reason !== event.status ? ` (${words(event.reason)})` : "";
        return note({ succeeded: "check", failed: "alert" }[event.status] ?? "stop", `Job ${event.status}${why}`, {
          body: event.error,
          request: this.refused,
        });
      }
    }
  }

  #addStep(reply) {
    const step = {
      id: reply.id,
      time: reply.time,
      version: 0,
      kind: "step",
      number: this.steps.length + 1,
      reply,
      tokens: reply.usage.input_tokens,
      cached: reply.usage.cached_tokens,
      marks: this.#coming.splice(0),
      after: this.lastId, // a fork at this event has the very context that the step had
    };
    step.calls = reply.calls.map((call) => ({ ...call, step }));
    for (const call of step.calls) this.#calls.set(call.id, call);
    this.steps.push(step);
    this.entries.push(step);
  }
}

// The types of event that the API page documents: each one's name, its meaning and its main fields.

const STREAM = [
  [
    "job_started",
    "A worker has claimed the job for the first time.",
    "prompt instructions agent mode model tools limits",
  ],
  [
    "model_replied",
    "A step begins with the model's reply, and any calls that it makes.",
    "content calls usage stop seconds",
  ],
  ["model_failed", "A model call gave no reply. It may be tried again.", "model kind error retry_seconds"],
  ["call_started", "A tool that is not idempotent is about to run.", "call_id"],
  ["call_rewritten", "A hook changed a call's arguments.", "call_id arguments"],
  [
    "call_waiting",
    "A call waits for an approval, an answer, a child, a callback or the end of a sleep.",
    "call_id name kind arguments child_id expires_at",
  ],
  [
    "call_decided",
    "A person approved, denied or answered a call, or its wait expired.",
    "call_id verdict text by arguments",
  ],
  ["call_resolved", "A callback came, or its wait expired.", "call_id result is_error expired"],
  ["child_ended", "A sub-agent's job ended. The call's result follows.", "call_id child_id"],
  ["call_finished", "A call has its result.", "call_id name content outcome path seconds"],
  ["message_added", "Text for the model, from a person, a tool or Airwing.", "content source"],
  ["job_paused", "The job gave up its worker's slot.", "reason"],
  ["job_resumed", "A worker claimed the job again.", "worker takeover"],
  ["job_ended", "Always the last event. The stream closes after it.", "status reason error output citations"],
  ["text_delta", "More of the reply that is being written. Only with `deltas=true`.", "text"],
  ["reply_restarted", "Drop the deltas since the last logged event. Only with `deltas=true`.", ""],
  ["call_progress", "What a running tool says of its work. Only with `deltas=true`.", "call_id text"],
  ["file_written", "A file of the workspace has a new version.", "path size media_type"],
  ["state_changed", "A tool changed the session's state, such as its todos.", "edits"],
  ["checkpointed", "The context was given a checkpoint.", "checkpoint"],
  ["rewound", "The context went back to a checkpoint.", "checkpoint message"],
  ["masked", "Old parts of the context were replaced by stubs.", "what count tokens_before tokens_after"],
  ["summarised", "A summary took the place of old messages.", "content usage tokens_before tokens_after"],
  ["window_corrected", "The provider refused a request as too long.", "window_tokens ceiling"],
  ["images_enabled", "The session's first image follows.", ""],
  ["images_masked", "Some images were taken out of the context.", "images reason"],
  ["history_checked", "Input hooks have read an imported history.", "changes"],
  ["history_imported", "The events before it were loaded or imported. Only in a session's log.", ""],
  ["knowledge_filtered", "A submit changed the knowledge filter. Only in a session's log.", "where"],
  ["replay_opened", "A replay follows. Only in a session's log.", ""],
  ["unknown", "An event that a newer version of Airwing wrote.", "tag data"],
  ["stream_error", "A fault ended the stream. Its data is an error's body, with no `type` or `id`.", "error"],
];

const WEBHOOKS = [
  ["job.queued", "The job was submitted, or is ready again after a wait or a lost worker.", "reason"],
  ["job.running", "A worker claimed the job.", ""],
  ["job.waiting", "The job waits for what `reason` names.", "reason pending"],
  ["job.succeeded", "The job has an answer. Fetch it from `/v1/jobs/{id}/result`.", "steps usage"],
  ["job.failed", "The job ended without an answer.", "reason error"],
  ["job.cancelled", "The job was cancelled.", "reason"],
];

export const EVENT_KINDS = [
  {
    title: "Stream events",
    about:
      "`GET /v1/jobs/{id}/events` sends these as server-sent events. Each one's data is JSON with `type`, `id`, `job_id` and `time`. " +
      "To resume, send the last `id` as `Last-Event-ID`. Later versions may add types, so ignore those that you do not know.",
    types: STREAM,
  },
  {
    title: "Webhook events",
    about:
      "Workers post `type`, `timestamp` and `data` to each endpoint. `data` is the job, as `GET /v1/jobs/{id}` gives it. Verify the headers " +
      "`webhook-id`, `webhook-timestamp` and `webhook-signature` with a Standard Webhooks library, and drop an id that you have handled.",
    types: WEBHOOKS,
  },
];

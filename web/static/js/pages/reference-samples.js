// The curl command that the API page shows for each route.
// They tell one story: run in the page's order, on an empty server, each of them succeeds.

/** The ids that a sample takes from the shell. */
const VARIABLES = {
  KEY: "an API key",
  JOB: "a job's id",
  RUNNING_JOB: "the id of a job that has not ended",
  ENDED_JOB: "the id of a job that has succeeded",
  FAILED_JOB: "the id of a job that has failed or was cancelled",
  REPLAY: "the id of a replay",
  WAITING_JOB: "the id of a job that waits",
  APPROVAL: "the id of its call that waits for an approval",
  QUESTION: "the id of its call that waits for an answer",
  CALLBACK: "the id of its call that waits for a callback",
  UPDATE: "an update's id",
  KEY_ID: "the id of a tenant's key",
  ENDPOINT: "the name of a webhook endpoint",
  DELIVERY: "the id of a delivery that has given up",
};

/** The value of each parameter that a route requires, unless its sample has its own. */
const NAMES = {
  id: "$JOB",
  session: "ticket-9",
  path: "order.txt",
  schedule: "morning-report",
  collection: "handbook",
  key: "refunds",
  query: "refund",
  notebook: "support",
  group: "tickets",
  tenant: "acme",
  key_id: "$KEY_ID",
  consumer: "shop",
  name: "$ENDPOINT",
  agent: "assistant",
};

const PROMPT = "Can order 1042 be refunded?";
const waiting = (call_id, body) => ({ names: { id: "$WAITING_JOB", call_id }, body });

/** By operation. `first` marks one that makes what the others of its section use. */
const SAMPLES = {
  submit_job: {
    body: { prompt: PROMPT, session: "ticket-9", group: "tickets", files: { "order.txt": "Order 1042: 2 mugs" } },
  },
  list_jobs: { query: { session: "ticket-9", limit: 10 } },
  get_result: { query: { timeout: 60 } },
  stream_events: { query: { deltas: true }, flags: "-N" },
  cancel_job: { names: { id: "$RUNNING_JOB" } },
  retry_job: { names: { id: "$FAILED_JOB" }, body: { limits: { max_steps: 40 } } },
  send_message: { names: { id: "$RUNNING_JOB" }, body: { text: "The customer has sent a photo." } },
  approve_call: waiting("$APPROVAL", { by: "support-desk" }),
  deny_call: waiting("$APPROVAL", { reason: "The order is too old." }),
  answer_call: waiting("$QUESTION", { text: "Refund both mugs." }),
  resolve_call: waiting("$CALLBACK", { result: { paid: true } }),
  replay_job: { names: { id: "$ENDED_JOB" }, body: { agent: "assistant" } },
  get_comparison: { names: { id: "$REPLAY" } },
  acknowledge_updates: { body: { consumer: "shop", ids: ["$UPDATE"] } },
  download_file: { flags: "-o order.txt" },
  export_session: { flags: "-o export.json" },
  load_session: {
    names: { session: "ticket-10" },
    body: {
      messages: [
        { role: "user", content: "Where is my order?" },
        { role: "assistant", content: "It ships today." },
      ],
    },
  },
  import_session: { names: { session: "ticket-9-copy" }, flags: "--json @export.json" },
  delete_session: { names: { session: "ticket-9-copy" } },
  set_schedule: {
    first: true,
    body: { prompt: "Summarise the new tickets.", cron: "30 9 * * MON-FRI", timezone: "Europe/Paris" },
  },
  update_schedule: { body: { cron: "0 8 * * MON-FRI" } },
  add_documents: { first: true, body: { documents: [{ key: "refunds", text: "A refund takes five days." }] } },
  update_collection: { body: { language: "english" } },
  put_document: { body: { text: "A refund takes three days.", metadata: { locale: "en" } } },
  put_note: { first: true, body: { content: "Offer a replacement first.", importance: 4 } },
  update_group: { body: { max_running: 10 } },
  list_usage: { query: { by: "day,model" } },
  update_tenant: { first: true, body: { max_cost: 50, max_running: 4 } },
  create_key: { body: { name: "shop-backend", scopes: ["read", "submit"] } },
  resend_delivery: { names: { id: "$DELIVERY" } },
  parse_markdown: { body: { texts: ["A refund takes **three** days."] } },
  run_agent: {
    flags: "-N",
    body: { threadId: "chat-1", runId: "run-1", messages: [{ id: "message-1", role: "user", content: PROMPT }] },
  },
};

/** What makes a thing comes first, and what deletes one last, its parts before it. */
export function inRunningOrder(operations) {
  const rank = ({ operationId, method, path }) =>
    SAMPLES[operationId]?.first ? -1 : method === "DELETE" ? 1 + 1 / path.length : 0;
  return operations.toSorted((a, b) => rank(a) - rank(b));
}

const LINE_CHARS = 64;

/** As one word of the shell, in which variables are expanded and nothing else is. */
const quoted = (text) => `'${text.replaceAll("'", "'\\''").replace(/\$[A-Z_]+/g, `'"$&"'`)}'`;

function jsonOf(body) {
  const inline = (value) =>
    JSON.stringify(value, null, 1)
      .replace(/([[{])\n */g, "$1")
      .replace(/\n *([\]}])/g, "$1")
      .replace(/\n */g, " ");
  if (inline(body).length <= LINE_CHARS) return inline(body);
  return `{\n${Object.entries(body)
    .map(([name, value]) => `    "${name}": ${inline(value)}`)
    .join(",\n")}\n  }`;
}

/** The `command`, and the name and meaning of each of the `variables` that it reads. */
export function sampleOf({ operationId, method, path, parameters = [], security }, withKey) {
  const { names, query, body, flags } = SAMPLES[operationId] ?? {};
  const valueOf = (name) => names?.[name] ?? NAMES[name] ?? `$${name.toUpperCase()}`;
  const required = parameters
    .filter((each) => each.in === "query" && each.required)
    .map(({ name }) => [name, valueOf(name)]);
  const search = [...required, ...Object.entries(query ?? {})].map((pair) => pair.join("=")).join("&");
  const base = new URL(".", location.href).href.replace(/[$`!]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
  const url = `${base}${path.slice(1).replace(/{(\w+)}/g, (_, name) => valueOf(name))}${search && `?${search}`}`;
  const command = [
    ["curl", method !== "GET" && `-X ${method}`, flags, `"${url}"`].filter(Boolean).join(" "),
    withKey && security.length > 0 && '-H "Authorization: Bearer $KEY"',
    body && `--json ${quoted(jsonOf(body))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
  return { command, variables: [...command.matchAll(/\$([A-Z_]+)/g)].map(([, name]) => [name, VARIABLES[name]]) };
}

// What the forms for a job and a schedule say about a mode, and about a job that would not do what its author expects.

import { h, show } from "../dom.js";
import { capital } from "../format.js";
import { may } from "../me.js";
import { similar } from "../suggestions.js";

const ABILITIES = new Map([
  ["planning", "keeps a todo list"],
  ["knowledge", "searches knowledge"],
  ["files", "reads files"],
  ["memory", "takes notes"],
  ["workspace", "writes files"],
  ["code", "runs code"],
  ["rewind", "rewinds"],
  ["delegation", "delegates"],
  ["human", "asks you"],
  ["timers", "sleeps"],
]);

const listed = (items, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(items);
const quoted = (name) => `“${name}”`;

/** What there is to choose from: the catalog, with the collections' names. Without the scope to read, those are null. */
export async function readOffer(api) {
  const [catalog, collections] = await Promise.all([api.get("catalog"), may("read") ? api.list("collections") : null]);
  return { ...catalog, collections };
}

/** A mode's tool groups, as a sentence. */
export function abilities(groups) {
  if (!groups) return "No worker has listed its tools.";
  if (!groups.length) return "Nothing more.";
  return `${capital(listed(groups.map((group) => ABILITIES.get(group) ?? `uses ${group}`)))}.`;
}

function didYouMean(name, names) {
  const meant = similar(name, names).map(quoted);
  return meant.length ? ` Did you mean ${listed(meant, "disjunction")}?` : "";
}

/** Shows in `parent` what is amiss with `{ agent, mode, collections, files }`, given what `readOffer` found. */
export function showWarnings(parent, job, offer) {
  const items = (found) => found.map((words) => h("li", words));
  const found = warningsFor(job, offer);
  show(parent, found.length && found, () => h("ul.warnings", items(found)));
}

function warningsFor(job, offer) {
  const agent = offer.agents.find(({ name }) => name === job.agent);
  const mode = offer.modes.find(({ name }) => name === job.mode);
  const lacking = (group) => {
    if (mode?.tool_groups?.includes(group) === false) return `Mode ${job.mode}`;
    return agent?.tool_groups?.includes(group) === false && `The agent ${quoted(job.agent)}`;
  };
  const documents = job.files.filter(({ type }) => !type.startsWith("image/")).map(({ name }) => quoted(name));
  const missing = job.collections.filter((name) => offer.collections?.includes(name) === false);
  return [
    workerWarning(job, offer, agent, mode),
    documents.length > 0 &&
      lacking("files") &&
      `${lacking("files")} cannot read files, so the model will not see ${listed(documents)}.`,
    job.collections.length > 0 && lacking("knowledge") && `${lacking("knowledge")} cannot search knowledge.`,
    ...missing.map((name) => `There is no collection ${quoted(name)}.${didYouMean(name, offer.collections)}`),
  ].filter(Boolean);
}

function workerWarning(job, offer, agent, mode) {
  if (!offer.modes.some(({ served }) => served)) return "No worker is running, so the job will wait for one.";
  if (!mode?.served) return `No worker serves mode ${job.mode}, so the job will wait for one.`;
  if (!agent) {
    const names = offer.agents.map(({ name }) => name);
    return `No worker has the agent ${quoted(job.agent)}.${didYouMean(job.agent, names)}`;
  }
  if (agent.modes.includes(job.mode)) return null;
  return `No worker can run ${quoted(job.agent)} in mode ${job.mode}. Choose ${listed(agent.modes, "disjunction")}.`;
}

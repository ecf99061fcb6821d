// The form that submits a job.

import { asTenant, list, post, typedJson } from "../api.js";
import { fill, h, sync } from "../dom.js";
import { draftForm } from "../forms.js";
import { may, me } from "../me.js";
import { toast } from "../notices.js";
import { button, field, heading } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { suggestions } from "../suggestions.js";
import { paced } from "../timing.js";
import { sendFiles } from "../uploads.js";
import { input as valueInput, select } from "./admin-parts.js";
import { limitFields, limitsOf, moreOptions, priorityField } from "./job-fields.js";
import { abilities, readOffer, showWarnings } from "./submit-advice.js";

const FILTER = '{"locale": "de"}';
const METADATA = '{"user": 42}';
const MOST_BOXES = 12;
const RECHECK_MS = 5000;
const IF_BUSY = { queue: "Wait for its turn", reject: "Refuse this job", interrupt: "Cancel the others" };

const input = (name, placeholder, more) => valueInput(name, null, { placeholder, ...more });

export async function submitPage({ params, signal }) {
  const api = asTenant(null, signal);
  let offer = await readOffer(api);
  let inherited = null; // the latest job of the session that is named, which hands on its agent and mode
  let edits = 0;
  const files = h("input", { name: "files", type: "file", multiple: true });
  const [agent, session, others] = [
    input("agent"),
    input("session", "A new one"),
    input("others", "Names, with commas"),
  ];
  const [agents, collections] = [suggestions(agent), suggestions(others)];
  const boxes = [...new Set([...(offer.collections ?? []).slice(0, MOST_BOXES), params.knowledge])]
    .filter(Boolean)
    .map((name) =>
      h("input", { type: "checkbox", name: "knowledge", value: name, checked: name === params.knowledge }),
    );
  const [aboutAgent, aboutDefault] = [h("small.prose"), h("small")];
  const chip = ({ name }) => button(".small", () => chooseAgent(name), h("bdi.line", name));
  const agentChips = h("div.tags.chips");
  const modes = modeCards(offer, aboutDefault);
  const warnings = h("div", { role: "status" });

  const chosenMode = () => form.elements.other_mode.value.trim().toLowerCase() || new FormData(form).get("mode");
  const chosenCollections = () => [
    ...new Set([
      ...boxes.filter((box) => box.checked).map((box) => box.value),
      ...others.value.split(",").flatMap((name) => name.trim() || []),
    ]),
  ];

  async function submit(values, idempotency_key) {
    const [body, before] = [{ ...bodyOf(values), mode: chosenMode() || undefined, idempotency_key }, edits];
    if (chosenCollections().length) body.knowledge = chosenCollections();
    const { id } = await sendFiles(files, (encoded, onProgress) =>
      post("jobs", { ...body, files: Object.fromEntries(encoded) }, onProgress),
    );
    // Whoever has gone on typing, here or on another page, stays where they are.
    if (may("read") && !signal.aborted && edits === before) location.hash = jobHref(id);
    else toast(["Submitted job ", may("read") ? h("a", { href: jobHref(id) }, id) : h("code", id), "."]);
  }

  function chooseAgent(name) {
    agent.value = name;
    agent.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function draw() {
    const ofSession = inherited?.session === session.value.trim() ? inherited : null;
    const [defaultAgent, defaultMode] = [
      ofSession?.agent ?? offer.default_agent,
      ofSession?.mode ?? offer.default_mode,
    ];
    const job = {
      agent: agent.value.trim() || defaultAgent,
      mode: chosenMode() || defaultMode,
      collections: chosenCollections(),
      files: [...files.files],
    };
    agent.placeholder = defaultAgent;
    modes.describe(offer);
    sync(agentChips, offer.agents.slice(0, MOST_BOXES), { key: ({ name }) => name, render: chip });
    for (const each of agentChips.children) each.ariaPressed = String(each.textContent === job.agent);
    agents.add([...offer.agents.map(({ name }) => name), ...(me?.account?.agents ?? [])]);
    collections.add(offer.collections ?? []);
    fill(aboutAgent, offer.agents.find(({ name }) => name === job.agent)?.description);
    fill(aboutDefault, ofSession ? `The session's: ${defaultMode}` : `The session's, or else ${defaultMode}`);
    showWarnings(warnings, job, offer);
  }

  const findSession = paced(signal, 300, async () => {
    const name = may("read") && session.value.trim();
    const jobs = name ? await list("jobs", { session: name }, 1) : [];
    inherited = jobs[0];
    draw();
  });
  const recheck = paced(
    signal,
    RECHECK_MS,
    async () => ((offer = await readOffer(api)), draw()),
    () => true,
  );

  const more = rarerOptions([field("Other collections", others), collections.node]);
  const prompt = { name: "prompt", rows: 5, required: true, autofocus: true, placeholder: "What should the agent do?" };
  const form = draftForm(
    "new job",
    ".card.fields",
    submit,
    field("Prompt", h("textarea", prompt)),
    h(
      "div.columns",
      h("div.field", field("Agent", agent), agents.node, agentChips, aboutAgent),
      field("Session", session),
    ),
    modes.node,
    h(
      "fieldset.field",
      h("legend", "Knowledge"),
      boxes.length > 0 &&
        h(
          "div.tags",
          boxes.map((box) => h("label.check", box, box.value)),
        ),
      (offer.collections?.length ?? Infinity) > MOST_BOXES && h("small", "Name others under “Limits and more”."),
      offer.collections?.length === 0 &&
        h(
          "small",
          "There are no collections yet. ",
          may("manage") && h("a", { href: href("knowledge") }, "Add documents"),
        ),
    ),
    field("Files", files, "Up to 45 MB in all. The agent reads documents, and is shown images."),
    more,
    warnings,
    h(
      "footer",
      button("", () => (form.discard(), draw()), "Clear"), // far from Submit, since it cannot be undone
      h("small.figure", h("span.roomy", h("kbd", "Ctrl"), h("kbd", "Enter"), " submits")),
      h("button.primary", "Submit job"),
    ),
  );
  more.openIfUsed();
  form.addEventListener("input", () => (edits++, draw()));
  session.addEventListener("input", findSession);
  draw();
  findSession();
  setTimeout(recheck, RECHECK_MS); // workers and collections come and go while a prompt is written
  return h("div.narrow", heading("New job", "It runs on a worker, so you can close this tab."), form);
}

function bodyOf(values) {
  const given = (name, convert = String) => (values[name].trim() ? convert(values[name].trim()) : undefined);
  return {
    prompt: values.prompt,
    ...Object.fromEntries(["agent", "session", "priority", "if_busy", "group", "notebook"].map((n) => [n, given(n)])),
    delay: given("delay", Number),
    limits: limitsOf(values),
    knowledge_filter: typedJson(values.knowledge_filter, "knowledge filter", FILTER),
    metadata: typedJson(values.metadata, "metadata", METADATA),
  };
}

/** Returns `{ node, describe(offer) }`. The cards stay as they are, but their words follow the workers. */
function modeCards({ modes, default_mode }, aboutDefault) {
  const first = modes.some(({ name }) => name === default_mode) ? "" : (modes[0]?.name ?? ""); // a tenant may lack it
  function card(value, name, about) {
    const id = `mode-${value}`;
    const names = { "aria-label": name, "aria-describedby": id };
    const radio = h("input", { type: "radio", name: "mode", value, checked: value === first, ...names });
    return h("label.mode", radio, h("strong.line", name), h("div", { id }, about));
  }
  const byReach = (a, b) => b.served - a.served || a.tool_groups?.length - b.tool_groups?.length;
  const texts = new Map(modes.toSorted(byReach).map(({ name }) => [name, [h("small"), h("small.warning")]]));
  const cards = [...texts].map(([name, about]) => card(name, name, about));
  const legend = h("legend", "Mode ", h("small", "What it adds to the agent's tools"));
  function describe(offer) {
    for (const [name, [about, note]] of texts) {
      const mode = offer.modes.find((each) => each.name === name);
      if (mode) fill(about, abilities(mode.tool_groups));
      fill(note, !mode?.served && "No worker now");
    }
  }
  return { node: h("fieldset.field", legend, h("div.mode-cards", card("", "Default", aboutDefault), cards)), describe };
}

const rarerOptions = (otherCollections) =>
  moreOptions(
    h("div.columns", otherCollections, field("Knowledge filter", input("knowledge_filter", FILTER))),
    limitFields(),
    h(
      "div.columns",
      priorityField(),
      field("If the session is busy", select("if_busy", null, IF_BUSY)),
      field("Delay in seconds", input("delay", "", { type: "number", min: 0, step: "any" })),
      field("Another mode", input("other_mode", "One that is not listed")),
    ),
    h(
      "div.columns",
      field("Group", input("group")),
      field("Notebook", input("notebook")),
      field("Metadata", input("metadata", METADATA)),
    ),
  );

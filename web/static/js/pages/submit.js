// The form that submits a job.

import { list, post, typedJson } from "../api.js";
import { h } from "../dom.js";
import { may, me } from "../me.js";
import { toast } from "../notices.js";
import { field, form, heading } from "../parts.js";
import { href, jobHref } from "../routes.js";
import { encodeFiles } from "../uploads.js";

const PRESETS = ["pilot", "copilot", "navigator"];
const FILTER = '{"locale": "de"}';
const METADATA = '{"user": 42}';
const LIMITS = [
  ["max_steps", "Max steps", 1],
  ["max_tokens", "Max tokens", 1],
  ["max_cost", "Max cost ($)", "any"],
  ["max_seconds", "Max seconds", "any"],
];

export async function submitPage({ params }) {
  const [workers, collections] = await Promise.all([
    may("operator") ? list("workers") : [],
    may("read") ? list("collections", {}, 100) : [],
  ]);
  const served = (what) => me?.account?.[what] ?? [...new Set(workers.flatMap((worker) => worker[what]))].sort();
  const files = h("input", { type: "file", multiple: true });
  const boxes = collections.map((name) =>
    h("input", { type: "checkbox", value: name, checked: name === params.knowledge }),
  );

  async function submit({ prompt, metadata, knowledge_filter, ...values }) {
    const given = Object.fromEntries(Object.entries(values).filter(([, value]) => value.trim()));
    const body = { prompt, limits: {}, files: Object.fromEntries(await encodeFiles(files.files)) };
    for (const [name, value] of Object.entries(given)) {
      if (name.startsWith("max_")) body.limits[name] = Number(value);
      else body[name] = name === "delay" ? Number(value) : value.trim();
    }
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    if (chosen.length) body.knowledge = chosen;
    body.knowledge_filter = typedJson(knowledge_filter, "knowledge filter", FILTER);
    body.metadata = typedJson(metadata, "metadata", METADATA);
    const { id } = await post("jobs", body);
    if (may("read")) location.hash = jobHref(id);
    else toast(["Submitted job ", h("code", id), "."]);
  }

  const input = (name, placeholder, more) => h("input", { name, placeholder, autocomplete: "off", ...more });
  const suggested = (name, placeholder, options) => [
    input(name, placeholder, { list: `${name}s` }),
    h(
      "datalist",
      { id: `${name}s` },
      options.map((value) => h("option", { value })),
    ),
  ];
  const select = (name, options) =>
    h(
      "select",
      { name },
      options.map((value) => h("option", value)),
    );
  return h(
    "div.narrow",
    heading("New job", "It runs on a worker, so you can close this tab."),
    form(
      ".card.fields",
      submit,
      field(
        "Prompt",
        h("textarea", {
          name: "prompt",
          rows: 6,
          required: true,
          autofocus: true,
          placeholder: "What should the agent do?",
        }),
      ),
      h(
        "div.columns",
        field("Agent", suggested("agent", "assistant", served("agents"))),
        field("Mode", suggested("mode", "The default", served("modes").length ? served("modes") : PRESETS)),
        field("Session", input("session", "A new one")),
      ),
      may("read") &&
        h(
          "fieldset.field",
          h("legend", "Knowledge"),
          boxes.length
            ? h(
                "div.tags",
                boxes.map((box) => h("label.check", box, box.value)),
              )
            : h(
                "small",
                "There are no collections yet. ",
                may("manage") && h("a", { href: href("knowledge") }, "Add documents"),
              ),
        ),
      field("Knowledge filter", input("knowledge_filter", FILTER), "The job sees only documents with this metadata."),
      field("Files", files, "Any files, up to 45 MB in all. The agent reads documents, and is shown images."),
      h(
        "details",
        h("summary", "Limits and more"),
        h(
          "div.columns",
          LIMITS.map(([name, label, step]) => field(label, input(name, "", { type: "number", min: 0, step }))),
        ),
        h(
          "div.columns",
          field("Priority", select("priority", ["normal", "high", "low"])),
          field("If the session is busy", select("if_busy", ["queue", "reject", "interrupt"])),
          field("Delay in seconds", input("delay", "", { type: "number", min: 0, step: "any" })),
        ),
        h(
          "div.columns",
          field("Group", input("group")),
          field("Notebook", input("notebook")),
          field("Metadata", input("metadata", METADATA)),
        ),
      ),
      h(
        "footer",
        workers.length || !may("operator")
          ? h("small", h("kbd", "Ctrl"), h("kbd", "Enter"), " submits")
          : h("small.warning", "No worker is running, so the job will wait for one."),
        h("button.primary", "Submit job"),
      ),
    ),
  );
}

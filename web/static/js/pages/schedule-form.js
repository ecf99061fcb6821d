// The dialog that makes or edits a schedule. An edit sends only the fields that were changed.

import { asTenant, list, path, typedJson } from "../api.js";
import { fill, h } from "../dom.js";
import { draftForm } from "../forms.js";
import { may } from "../me.js";
import { dialog, field } from "../parts.js";
import { suggestions } from "../suggestions.js";
import { sendFiles } from "../uploads.js";
import { formFooter, input, nameClaim, namesText, select, typedNames } from "./admin-parts.js";
import { cronWords } from "./cron-words.js";
import { limitFields, LIMITS, limitsOf, moreOptions, priorityField } from "./job-fields.js";
import { readOffer, showWarnings } from "./submit-advice.js";

export const IF_BUSY = { queue: "Submit the new job too", reject: "Skip the tick", interrupt: "Cancel the last job" };
const PRESETS = {
  Hourly: "0 * * * *",
  Daily: "0 9 * * *",
  Weekdays: "0 9 * * MON-FRI",
  Weekly: "0 9 * * MON",
  Monthly: "0 9 1 * *",
};
const FIELDS = "Minute, hour, day of the month, month, day of the week";
const METADATA = '{"team": "support"}';

const trimmed = (text) => text.trim() || null;
const READERS = {
  prompt: String,
  ...Object.fromEntries(
    ["cron", "timezone", "agent", "mode", "session", "group", "if_busy", "priority"].map((name) => [name, trimmed]),
  ),
  knowledge: typedNames,
  metadata: (text) => typedJson(text, "metadata", METADATA) ?? null,
};

/** `old` is the schedule to edit, or null for a new one. `onSaved(schedule)` gets the server's answer. */
export async function scheduleDialog(old, onSaved) {
  let [offer, tenants] = await Promise.all([
    readOffer(asTenant(old?.tenant)),
    !old && may("operator") ? list("tenants") : [],
  ]);
  const options = old?.options ?? {};
  const suggested = (name, value, names, more) => {
    const box = input(name, value, more);
    const offered = suggestions(box);
    offered.add(names);
    return [box, offered.node];
  };
  const namesOf = (items) => items.map(({ name }) => name);
  const cron = input("cron", old?.cron ?? PRESETS.Daily, { required: true, class: "cron", spellcheck: "false" });
  const about = h("small", { "aria-live": "polite" });
  const describe = () => fill(about, cronWords(cron.value) ?? FIELDS);
  const preset = ([label, value]) =>
    h(
      "button.small",
      {
        type: "button",
        onclick: () => ((cron.value = value), cron.dispatchEvent(new Event("input", { bubbles: true }))),
      },
      label,
    );
  const files = h("input", { name: "files", type: "file", multiple: true });
  const kept = (options.files ?? []).map((value) =>
    h("input", { type: "checkbox", name: "kept", value, checked: true }),
  );
  const zone = old?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  const warnings = h("div", { role: "status" });

  const more = moreOptions(
    limitFields(options.limits),
    h(
      "div.columns",
      field("Session", input("session", options.session, { placeholder: "A new one each time" })),
      field("Group", input("group", options.group)),
      priorityField(options.priority),
      field(
        "Metadata",
        input("metadata", options.metadata && JSON.stringify(options.metadata), { placeholder: METADATA }),
      ),
    ),
  );
  const content = h(
    "div.fields",
    !old &&
      h(
        "div.columns",
        field(
          "Name",
          input("name", "", { required: true, pattern: ".*\\S.*", autofocus: true, placeholder: "morning-report" }),
        ),
        tenants.length > 0 &&
          field(
            "Tenant",
            h(
              "select",
              { name: "tenant" },
              h("option", { value: "" }, "None"),
              namesOf(tenants).map((value) => h("option", { value }, value)),
            ),
          ),
      ),
    field(
      "Prompt",
      h(
        "textarea",
        {
          name: "prompt",
          rows: 4,
          required: true,
          autofocus: Boolean(old),
          placeholder: "What should the agent do each time?",
        },
        old?.prompt,
      ),
    ),
    h(
      "div.field",
      field("Cron expression", cron),
      about,
      h("div.tags", { role: "group", "aria-label": "Common times" }, Object.entries(PRESETS).map(preset)),
    ),
    h(
      "div.columns",
      field(
        "Time zone",
        suggested("timezone", zone, ["UTC", ...Intl.supportedValuesOf("timeZone")], { placeholder: "UTC" }),
      ),
      field("If the last job has not ended", select("if_busy", options.if_busy, IF_BUSY)),
    ),
    h(
      "div.columns",
      field("Agent", suggested("agent", options.agent, namesOf(offer.agents), { placeholder: "Default" })),
      field("Mode", suggested("mode", options.mode, namesOf(offer.modes), { placeholder: "Default" })),
      field("Knowledge", input("knowledge", namesText(options.knowledge), { placeholder: "Names, with commas" })),
    ),
    warnings,
    kept.length > 0 &&
      h(
        "fieldset.field",
        h("legend", "Files to keep"),
        h(
          "div.tags",
          kept.map((box) => h("label.check", box, box.value)),
        ),
      ),
    field("Add files", files, "Each job gets a copy. Up to 2 MiB in all."),
    more,
  );
  const valueOf = (name) => content.querySelector(`[name=${name}]`).value;
  const before = Object.fromEntries(
    [...Object.keys(READERS), ...Object.keys(LIMITS)].map((name) => [name, valueOf(name)]),
  );
  const changed = (name) => valueOf(name) !== before[name];

  const claim = nameClaim("There is a schedule of this name already. Edit that one, or choose another name.");

  function warn() {
    const job = {
      agent: trimmed(valueOf("agent")) ?? offer.default_agent,
      mode: trimmed(valueOf("mode"))?.toLowerCase() ?? offer.default_mode,
      collections: valueOf("knowledge").trim().startsWith("[") ? [] : (typedNames(valueOf("knowledge")) ?? []),
      files: [...files.files],
    };
    showWarnings(warnings, job, offer);
  }

  /** Each tenant has its own collections, and may be kept to some agents and modes. */
  async function followTenant() {
    const tenant = valueOf("tenant");
    const found = await readOffer(asTenant(tenant)).catch(() => offer); // advice only: saving shows the error
    if (tenant === valueOf("tenant")) offer = found;
    warn();
  }

  async function save(values) {
    const [name, api] = old ? [old.name, asTenant(old.tenant)] : [values.name.trim(), asTenant(values.tenant)];
    const route = path`schedules/${name}`;
    const sent = Object.keys(READERS).filter((name) => changed(name) || (!old && ["cron", "timezone"].includes(name)));
    const body = Object.fromEntries(sent.map((name) => [name, READERS[name](valueOf(name))]));
    if (Object.keys(LIMITS).some(changed)) body.limits = limitsOf(values);
    if (!old) await claim(api, route);
    const removed = kept.filter((box) => !box.checked).map((box) => [box.value, null]);
    const saved = await sendFiles(files, (added, onProgress) =>
      api[old ? "patch" : "put"](route, { ...body, files: Object.fromEntries([...removed, ...added]) }, onProgress),
    );
    const watched = node.isConnected;
    node.close();
    if (watched) await onSaved(saved);
  }

  const draft = `schedule ${JSON.stringify(old && [old.tenant, old.name])}`;
  const node = dialog(
    old ? "Edit the schedule" : "New schedule",
    draftForm(draft, ".fields", save, content, formFooter(old ? "Save" : "Create schedule")),
  );
  node.classList.add("broad");
  more.openIfUsed();
  cron.addEventListener("input", describe);
  content.addEventListener("input", ({ target }) => (target.name === "tenant" ? followTenant() : warn()));
  describe();
  if (tenants.length && valueOf("tenant")) followTenant();
  else warn();
}

// The dialog in which a person edits a call's arguments before they approve it.

import { typedJson } from "./api.js";
import { h } from "./dom.js";
import { revealed } from "./format.js";
import { draftForm } from "./forms.js";
import { dialog, field } from "./parts.js";

const EXTRA = '{"note": "Checked"}';

/** Opens the dialog and returns it. `approve` gets all of the arguments, or undefined if none was changed. */
export function editArguments(draft, call, approve) {
  const rows = Object.entries(call.arguments).map(([name, value], index) => {
    // A text box would hide an invisible character, so text that has one is edited as JSON, which spells it out.
    const isText = typeof value === "string" && revealed(value) === value;
    const box = h("textarea", { name: `argument ${index}`, rows: 1, dir: "auto", spellcheck: String(isText) });
    box.value = isText ? value : spelledJson(value);
    return { name, value, isText, box, before: box.value };
  });

  async function submit({ extra }) {
    const added = typedJson(extra, "further arguments", EXTRA);
    if (added !== undefined && added?.constructor !== Object)
      throw new Error(`The further arguments must be a JSON object, such as ${EXTRA}.`);
    const edited = { ...Object.fromEntries(rows.map((row) => [row.name, valueOf(row)])), ...added };
    await approve(JSON.stringify(edited) === JSON.stringify(call.arguments) ? undefined : edited);
    node.close();
  }

  const node = dialog(
    `Edit the call to ${revealed(call.name)}`,
    draftForm(
      `edits of ${draft}`,
      ".fields.arguments",
      submit,
      rows.map(({ name, isText, box }) =>
        field([h("code", revealed(name)), h("small", isText ? "text" : "JSON")], box),
      ),
      field(
        "Further arguments",
        h("input", { name: "extra", autocomplete: "off", placeholder: EXTRA }),
        "The worker checks the arguments before it runs the tool. Empty a JSON box to leave its argument out.",
      ),
      h("footer", h("button.primary", "Approve with these")),
    ),
  );
  rows[0]?.box.focus();
  return node;
}

function valueOf({ name, value, isText, box, before }) {
  if (box.value === before) return value;
  return isText ? box.value : typedJson(box.value, `value of ${revealed(name)}`, '42, true, "text" or [1, 2]');
}

function spelledJson(value) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spelled = (char) => (revealed(char) === char ? char : char.split("").map(escaped).join(""));
  return JSON.stringify(value, null, 2).replace(/[^\n -~]/gu, spelled);
}

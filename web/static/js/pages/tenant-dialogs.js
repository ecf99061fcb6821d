// The dialogs for a tenant: its settings, a new key, and its erasure.

import { asTenant, path } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { draftForm } from "../forms.js";
import { copyButton } from "../job/copy.js";
import { lastingToast } from "../notices.js";
import { button, dialog, field, form } from "../parts.js";
import { href } from "../routes.js";
import { formFooter, input, nameClaim, namesText, numberField, select, typedNames } from "./admin-parts.js";

const SCOPES = {
  read: "See jobs, sessions, knowledge, schedules and usage",
  submit: "Submit, steer, retry and cancel jobs, and set schedules",
  decide: "Approve, deny and answer calls",
  manage: "Change knowledge, notes and groups, and delete sessions",
};
const typedNumber = (text) => (text ? Number(text) : null);
const READERS = {
  max_cost: typedNumber,
  period: String,
  max_running: typedNumber,
  max_queued: typedNumber,
  weight: typedNumber,
  agents: typedNames,
  modes: typedNames,
  shared_knowledge: typedNames,
};

const api = asTenant(null);

/** `old` is the tenant to change, or null for a new one. Only the fields that were changed are sent. */
export function settingsDialog(old, onSaved) {
  const none = { placeholder: "No cap" };
  const shared = old?.shared_knowledge.length ? old.shared_knowledge : null;
  const content = h(
    "div.fields",
    !old &&
      field("Name", input("name", "", { required: true, pattern: ".*\\S.*", autofocus: true, placeholder: "acme" })),
    h(
      "div.columns",
      numberField("Spending cap ($)", "max_cost", old?.max_cost, {
        ...none,
        min: 0,
        step: "any",
        autofocus: Boolean(old),
      }),
      field("For each", select("period", old?.period, { month: "Month", day: "Day" })),
    ),
    h(
      "div.columns",
      numberField("Running jobs", "max_running", old?.max_running, none),
      numberField("Queued jobs", "max_queued", old?.max_queued, none),
      numberField("Weight", "weight", old?.weight, { min: 0, step: "any", placeholder: "1" }, "Its share of the slots"),
    ),
    h(
      "div.columns",
      field("Agents", input("agents", namesText(old?.agents), { placeholder: "All" })),
      field("Modes", input("modes", namesText(old?.modes), { placeholder: "All" })),
    ),
    field(
      "Shared knowledge",
      input("shared_knowledge", namesText(shared), { placeholder: "None" }),
      "Your own collections that it may read.",
    ),
    h("small", "Empty a field to remove its cap. Put commas between names."),
  );
  const before = Object.fromEntries([...content.querySelectorAll("[name]")].map(({ name, value }) => [name, value]));

  const claim = nameClaim("There is a tenant of this name already.");

  async function save(values) {
    const route = path`tenants/${old?.name ?? values.name.trim()}`;
    // It takes a setting to create a tenant, so a new one always sends its period.
    const sent = Object.keys(READERS).filter((name) => values[name] !== before[name] || (!old && name === "period"));
    const body = Object.fromEntries(sent.map((name) => [name, READERS[name](values[name])]));
    if (!old) await claim(api, route);
    const [saved, watched] = [await api.patch(route, body), node.isConnected];
    node.close();
    if (watched) await onSaved(saved);
  }

  const draft = `tenant ${JSON.stringify(old?.name ?? null)}`;
  const node = dialog(
    old ? "Settings" : "New tenant",
    draftForm(draft, ".fields", save, content, formFooter(old ? "Save" : "Create tenant")),
  );
  node.classList.add("broad");
}

/** The secret is only ever in this dialog, which takes it along when it closes. */
export function keyDialog(tenant, onMade) {
  const scope = ([value, about]) =>
    h(
      "label.scope",
      h("input", { type: "checkbox", name: "scope", value, checked: value === "read" || value === "submit" }),
      h("strong", value),
      h("small", about),
    );
  const boxes = h("fieldset.field", h("legend", "Scopes"), Object.entries(SCOPES).map(scope));

  async function create({ name }) {
    const scopes = [...boxes.querySelectorAll(":checked")].map((box) => box.value);
    const { secret } = await api.post(path`tenants/${tenant}/keys`, { name: name.trim(), scopes });
    node.close();
    showSecret(secret);
    await onMade();
  }

  const node = dialog(
    "New key",
    draftForm(
      `key of ${JSON.stringify(tenant)}`,
      ".fields",
      create,
      field(
        "Name",
        input("name", "", { required: true, pattern: ".*\\S.*", autofocus: true, placeholder: "shop-backend" }),
        "The log names the key beside each of its decisions.",
      ),
      boxes,
      formFooter("Create key"),
    ),
  );
}

function showSecret(secret) {
  const shown = h("code.secret.grow", { tabindex: -1, autofocus: true }, secret);
  const node = dialog(
    "Copy the key now",
    h("p", "It is shown only this once. The server keeps just its hash."),
    h(
      "div.block.row",
      shown,
      copyButton("the key", () => secret),
    ),
    button(".primary", () => node.close(), "Done"),
  );
  node.classList.add("broad");
}

export function eraseDialog(tenant) {
  const typed = input("name", "", { autofocus: true, spellcheck: "false", autocapitalize: "off" });
  const confirm = h("button.danger", { disabled: true }, "Erase the tenant");
  typed.addEventListener("input", () => (confirm.disabled = typed.value !== tenant));

  async function erase() {
    if (typed.value !== tenant) throw new Error("That is not the tenant's name.");
    const { tenant: _, cancelled, ...removed } = await api.remove(path`tenants/${tenant}`);
    const counts = Object.entries(removed)
      .filter(([, total]) => total > 0)
      .map(([things, total]) => count(total, things.replace(/ies$/, "y").replace(/s$/, ""), things));
    lastingToast([
      "Erased ",
      h("bdi", tenant),
      counts.length > 0 && `, with ${new Intl.ListFormat("en").format(counts)}`,
      ".",
    ]);
    if (node.isConnected) location.replace(href("tenants"));
  }

  const node = dialog(
    "Erase this tenant?",
    form(
      ".fields",
      erase,
      h(
        "p",
        "This cancels its jobs, and deletes its sessions, knowledge, notes, schedules, keys and settings. It cannot be undone.",
      ),
      field(["Type ", h("strong.prose", h("bdi", tenant)), " to confirm"], typed),
      h(
        "footer",
        button("", () => node.close(), "Keep it"),
        confirm,
      ),
    ),
  );
}

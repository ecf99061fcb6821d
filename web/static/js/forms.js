// Forms that keep what was typed in them, and that are safe to submit twice.

import { h } from "./dom.js";
import { me } from "./me.js";
import { toast } from "./notices.js";
import { form } from "./parts.js";

/**
 * A `form` whose named fields survive a refresh, Back and a changed key, for as long as the tab is open. Passwords are
 * not kept, and of files only the names. `name` tells this draft from others, as in `message ${job.id}`.
 *
 * `action(values, idempotencyKey)` gets the same key for the same values until it has succeeded, so a second click or
 * a lost reply repeats nothing. On success the fields are reset, unless they were edited in the meantime.
 * An action that throws or gives false has not succeeded. The node's `discard()` resets the fields too.
 */
export function draftForm(name, kind, action, ...content) {
  // A tenant's keys share their drafts. Another tenant's key, or the operator's, has its own.
  const slot = `airwing.draft ${JSON.stringify([me?.tenant ?? null, name])}`;
  const node = form(kind, submit, content);
  const blank = read(node);
  const draft = load(slot);
  let sent = draft?.sent ?? null; // the last submit whose outcome is unknown or bad: { edits, key }

  const edits = () => Object.fromEntries(Object.entries(read(node)).filter(([id, value]) => value !== blank[id]));
  const keep = () => store(slot, sent || Object.keys(edits()).length ? { edits: edits(), sent } : null);

  async function submit(values) {
    const now = JSON.stringify(edits());
    if (sent?.edits !== now) sent = { edits: now, key: randomKey() };
    keep();
    if ((await action(values, sent.key)) === false) return;
    sent = null;
    // By now the page may have been left and opened again, so the stored draft is newer than this form's fields.
    const latest = load(slot);
    store(slot, latest && JSON.stringify(latest.edits) !== now ? { edits: latest.edits, sent } : null);
    if (JSON.stringify(edits()) === now) write(node, blank);
  }

  node.discard = () => {
    sent = null;
    write(node, blank);
    keep();
  };
  node.dataset.draft = name;
  node.addEventListener("input", keep);
  if (draft) write(node, draft.edits);
  return node;
}

// Not crypto.randomUUID, which a page that is served over plain HTTP lacks.
const randomKey = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

const fieldsOf = (node) => [...node.querySelectorAll(":is(input, textarea, select)[name]:not([type=password])")];
const isTicked = ({ type }) => type === "checkbox" || type === "radio";
const idOf = (field) => (isTicked(field) ? `${field.name}=${field.value}` : field.name);

function read(node) {
  const valueOf = (field) => {
    if (field.type === "file") return JSON.stringify([...field.files].map((f) => [f.name, f.size, f.lastModified]));
    return isTicked(field) ? field.checked : field.value;
  };
  return Object.fromEntries(fieldsOf(node).map((field) => [idOf(field), valueOf(field)]));
}

function write(node, values) {
  for (const field of fieldsOf(node)) {
    if (!Object.hasOwn(values, idOf(field))) continue;
    const value = values[idOf(field)];
    if (field.type === "file") askForFiles(field, JSON.parse(value));
    else field[isTicked(field) ? "checked" : "value"] = value;
  }
}

/** A page cannot choose files for a person, so it names the ones that they had chosen. */
function askForFiles(field, files) {
  field.value = "";
  field.parentNode.querySelector(".lost-files")?.remove();
  if (!files.length) return;
  const note = h("small.warning.lost-files", `Choose the files again: ${files.map(([name]) => name).join(", ")}`);
  field.after(note);
  field.addEventListener("input", () => note.remove(), { once: true });
}

const unsaved = new Map(); // the drafts for which the browser's storage had no room

const load = (slot) => unsaved.get(slot) ?? JSON.parse(sessionStorage.getItem(slot));

function store(slot, draft) {
  const warned = unsaved.delete(slot);
  sessionStorage.removeItem(slot);
  try {
    if (draft) sessionStorage.setItem(slot, JSON.stringify(draft));
  } catch {
    unsaved.set(slot, draft);
    if (!warned) toast("This text is too long for the browser to keep. A refresh would lose it.", "bad");
  }
}

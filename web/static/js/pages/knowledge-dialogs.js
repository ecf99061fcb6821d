// The dialogs of the Knowledge page: a document, adding documents, and the embedding model.

import { asTenant, path, typedJson } from "../api.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { draftForm } from "../forms.js";
import { may } from "../me.js";
import { toast } from "../notices.js";
import { dialog, field, pairs, text } from "../parts.js";
import { similar, suggestions } from "../suggestions.js";
import { sendFiles } from "../uploads.js";

export const FIELDS = '{"locale": "de"}';
const SHOWN_CHARS = 50_000;

/** Shows a document from its start or, with a hit, scrolled to that passage. */
export async function openDocument({ tenant, collection }, key, hit) {
  const { text: content, metadata } = await asTenant(tenant).get(path`collections/${collection}/documents/${key}`);
  const at = hit ? offsetOf(hit, content) : -1;
  const changed = hit && at < 0 && h("p.warning", "The document has changed, and no longer has that passage.");
  const body = at < 0 ? text("pre.block", content, SHOWN_CHARS) : around(content, at, at + hit.text.length);
  const node = dialog(key, metadata && pairs(metadata), changed, body);
  node.querySelector("mark")?.scrollIntoView();
}

function offsetOf({ text: passage, line, column }, content) {
  let start = 0;
  for (let left = line - 1; left > 0; left--) if (!(start = content.indexOf("\n", start) + 1)) return -1;
  // An exact hit's column is that of its match, which is somewhere in its text.
  return content.indexOf(passage, start + Math.max(0, column - 1 - passage.length));
}

/** The passage, marked, in a part of the text that grows at either end on request. */
function around(content, start, end) {
  const block = h("pre.block", { dir: "auto" }, h("mark", content.slice(start, end)));
  function edge(words, grow, left) {
    const onclick = () => {
      grow();
      fill(node, `${words} (${number(left())} characters)`).hidden = !left();
    };
    const node = h("button.link", { onclick });
    onclick();
    return node;
  }
  const earlier = () => block.prepend(content.slice(Math.max(0, start - SHOWN_CHARS), start));
  const later = () => block.append(content.slice(end, end + SHOWN_CHARS));
  return h(
    "div.long",
    edge(
      "Show earlier text",
      () => (earlier(), (start = Math.max(0, start - SHOWN_CHARS))),
      () => start,
    ),
    block,
    edge(
      "Show more",
      () => (later(), (end = Math.min(content.length, end + SHOWN_CHARS))),
      () => content.length - end,
    ),
  );
}

export async function chooseModel({ tenant, collection }, onChange) {
  const route = path`collections/${collection}`;
  const current = (await asTenant(tenant).get(route)).embedding_model ?? "";
  async function save({ model }) {
    if (model.trim() !== current) await asTenant(tenant).patch(route, { embedding_model: model.trim() || null });
    node.close();
    onChange();
  }
  const node = dialog(
    "Embedding model",
    draftForm(
      `embedding model ${JSON.stringify([tenant, collection])}`,
      ".fields",
      save,
      field(
        "Model",
        h("input", { name: "model", value: current, placeholder: "None: search by words alone" }),
        `${may("operator") ? "A hosted provider:NAME, or the" : "None, or the"} server's own. After a change, workers embed every document again.`,
      ),
      h("footer", h("button.primary", "Save")),
    ),
  );
}

/** `onAdded(collection, watched)` is told whether the dialog was still open. `names` are the collections there are. */
export function addDocuments(tenant, suggested, names, onAdded) {
  const files = h("input", { name: "files", type: "file", multiple: true, required: true });
  const name = h("input", { name: "collection", value: suggested, required: true, pattern: ".*\\S.*" });
  const [known, about] = [suggestions(name), h("small")];
  // A space at either end cannot be seen, and would make a twin of a collection.
  const chosen = () => (names.includes(name.value) ? name.value : name.value.trim());

  async function add({ fields }) {
    const [collection, metadata] = [chosen(), typedJson(fields, "metadata", FIELDS)];
    const added = await sendFiles(files, async (encoded, onProgress) => {
      const documents = encoded.map(([key, content]) => ({ key, metadata, ...content }));
      await asTenant(tenant).post(path`collections/${collection}/documents`, { documents }, onProgress);
      return documents.length;
    });
    const watched = node.isConnected;
    node.close();
    toast([`Added ${count(added, "document")} to `, h("bdi", collection), "."]);
    onAdded(collection, watched);
  }

  function describe() {
    const [meant] = similar(chosen(), names);
    const isNew = chosen() && !names.includes(chosen());
    fill(about, isNew && "This makes a new collection.", meant && ` Did you mean “${meant}”?`);
    about.classList.toggle("warning", Boolean(meant));
  }

  const node = dialog(
    "Add documents",
    draftForm(
      `documents ${JSON.stringify([tenant, suggested])}`,
      ".fields",
      add,
      h("div.field", field("Collection", name), known.node, about),
      field("Files", files, "Each is stored under its name, in place of any document with that key."),
      field("Metadata", h("input", { name: "fields", placeholder: FIELDS }), "A job's filter selects documents by it."),
      h("footer", h("button.primary", "Add")),
    ),
  );
  known.add(names);
  name.addEventListener("input", describe);
  describe();
}

// Searches a collection as an agent would, lists its documents, and adds to them.

import { asTenant, path, typedJson } from "../api.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { icon } from "../icons.js";
import { may, me } from "../me.js";
import { toast } from "../notices.js";
import { button, choice, dialog, empty, field, form, heading, pairs, text } from "../parts.js";
import { href, remember } from "../routes.js";
import { paced } from "../timing.js";
import { encodeFiles } from "../uploads.js";

const MOST = { search: 20, grep: 100, documents: 200 };
const FIELDS = '{"locale": "de"}';

/** Whether this is a collection of the operator, which a tenant can only read. */
const isShared = (collection) => Boolean(me?.account?.shared_knowledge.includes(collection));

export async function knowledgePage({ params, signal }) {
  const { tenant } = params;
  const names = await asTenant(tenant).list("collections");
  const state = {
    tenant,
    collection: params.collection ?? names[0],
    query: params.query ?? "",
    where: params.where ?? "",
    how: params.how === "grep" ? "grep" : "search",
  };
  const add = (kind) => may("manage") && button(kind, () => addDocuments(state), icon("plus"), "Add documents");
  const about = ["Search a collection just as an agent does.", tenant && [" These belong to ", h("bdi", tenant), "."]];
  if (!names.length) {
    const hint = h(
      "p",
      "Agents search collections of your documents, and quote them.",
      may("operator") && " Add files here, or a whole folder from a terminal.",
    );
    return [
      heading("Knowledge", about),
      h(
        "div.card",
        empty(
          "knowledge",
          "No collections yet",
          hint,
          add(".primary"),
          may("operator") && !tenant && h("pre.sample", "airwing ingest docs/ --collection handbook"),
        ),
      ),
    ];
  }

  const results = h("div.card.results");
  const refresh = paced(signal, 150, async () => {
    const found = (state.query.trim() ? hits : documents)({ ...state, where: state.where.trim() });
    // A filter is not valid until it has been typed to its end, which is no cause for a banner.
    const refused = (error) => (error.status === 400 ? empty("search", error.message) : Promise.reject(error));
    fill(results, await found.catch(refused));
  });
  const model = may("manage") && button("", () => chooseModel(state, refresh), "Embedding model");
  function set(change) {
    remember(Object.assign(state, change));
    draw();
  }
  function draw() {
    if (model) model.hidden = isShared(state.collection);
    refresh();
  }
  draw();
  // A job can link to a collection that nothing has been written to, and the list has only those that exist.
  const options = [...new Set([...names, state.collection])].map((name) =>
    h("option", { value: name, selected: name === state.collection }, name),
  );
  return [
    heading("Knowledge", about, model, add("")),
    h(
      "div.filters",
      h("select", { "aria-label": "Collection", onchange: (e) => set({ collection: e.target.value }) }, options),
      h("input.grow", {
        type: "search",
        value: state.query,
        autofocus: true,
        placeholder: "Search",
        "aria-label": "Search",
        oninput: (e) => set({ query: e.target.value }),
      }),
      h("input", {
        value: state.where,
        placeholder: `Filter: ${FIELDS}`,
        "aria-label": "Filter",
        oninput: (e) => set({ where: e.target.value }),
      }),
      choice(
        "How to match",
        [
          ["search", "Ranked"],
          ["grep", "Exact"],
        ],
        state.how,
        (how) => set({ how }),
      ),
    ),
    results,
  ];
}

async function documents({ tenant, collection, where }) {
  const keys = await asTenant(tenant).list(path`collections/${collection}/documents`, { where }, MOST.documents);
  if (!keys.length) return empty("knowledge", where ? "No document matches the filter" : "This collection is empty");
  return [
    h(
      "header.soft",
      keys.more ? `The first ${keys.length} documents. Search to find others.` : count(keys.length, "document"),
    ),
    keys.map((key) => h("article", opener(tenant, collection, key))),
  ];
}

async function hits({ tenant, collection, query, how, where }) {
  const ranked = how === "search";
  const { items, total, notice } = await asTenant(tenant).get(path`collections/${collection}/${how}`, {
    query,
    where,
    [ranked ? "top_k" : "limit"]: MOST[how],
  });
  if (!items.length)
    return empty(
      "search",
      "Nothing found",
      h("p", ranked ? "Try other words." : "Exact matching looks for the very text, within one line."),
      notice && h("small.warning", notice),
    );
  const summary = ranked
    ? `${count(items.length, "passage")}, best first`
    : `${number(items.length)} of ${total === null ? "very many lines" : count(total, "line")}`;
  const place = (hit) =>
    [hit.page && `page ${hit.page}`, `line ${hit.line}`, ...hit.headings].filter(Boolean).join(" · ");
  return [
    h("header.soft", summary, notice && h("p", h("small.warning", notice))),
    items.map((hit) =>
      h(
        "article",
        h(
          "div.row",
          opener(tenant, collection, hit.key),
          h("small.line.grow", place(hit)),
          ranked && h("span.tag", { title: "Score" }, hit.score.toFixed(2)),
        ),
        h("p.prose", { dir: "auto" }, marked(hit.text.trim(), query, ranked)),
      ),
    ),
  ];
}

/** The text with the query marked. The index stems words, so a ranked query marks words by their start. */
function marked(passage, query, ranked) {
  const stems = (query.match(/[\p{L}\p{N}]{3,}/gu) ?? []).map((word) => word.replace(/(?<=.{4})(s|ed|ing)$/, ""));
  if (ranked && !stems.length) return passage;
  const pattern = ranked
    ? `(?<![\\p{L}\\p{N}])(?:${stems.join("|")})\\p{Ll}{0,4}`
    : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return passage.split(new RegExp(`(${pattern})`, "iu")).map((piece, index) => (index % 2 ? h("mark", piece) : piece));
}

function opener(tenant, collection, key) {
  async function open() {
    const { text: content, metadata } = await asTenant(tenant).get(path`collections/${collection}/documents/${key}`);
    dialog(key, metadata && pairs(metadata), text("pre.block", content, 50_000));
  }
  return button(".link", open, icon("file"), h("bdi.line", key));
}

async function chooseModel({ tenant, collection }, onChange) {
  const route = path`collections/${collection}`;
  const current = (await asTenant(tenant).get(route)).embedding_model ?? "";
  async function save({ model }) {
    if (model.trim() !== current) await asTenant(tenant).patch(route, { embedding_model: model.trim() || null });
    node.close();
    onChange();
  }
  const node = dialog(
    "Embedding model",
    form(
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

function addDocuments({ tenant, collection: shown }) {
  const name = shown && !isShared(shown) ? shown : "default";
  const files = h("input", { type: "file", multiple: true, required: true });
  async function add({ collection, fields }) {
    const metadata = typedJson(fields, "metadata", FIELDS);
    const documents = (await encodeFiles(files.files)).map(([key, content]) => ({ key, metadata, ...content }));
    await asTenant(tenant).post(path`collections/${collection}/documents`, { documents });
    toast(`Added ${count(documents.length, "document")}.`);
    history.replaceState(null, "", href("knowledge", { collection, tenant }));
    dispatchEvent(new Event("hashchange"));
  }
  dialog(
    "Add documents",
    form(
      ".fields",
      add,
      field(
        "Collection",
        h("input", { name: "collection", value: name, required: true }),
        "A new name makes a new collection.",
      ),
      field("Files", files, "Each is stored under its name, in place of any document with that key."),
      field("Metadata", h("input", { name: "fields", placeholder: FIELDS }), "A job's filter selects documents by it."),
      h("footer", h("button.primary", "Add")),
    ),
  );
}

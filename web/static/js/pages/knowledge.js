// Searches a collection as an agent would, and lists, adds and removes its documents.

import { asTenant, path } from "../api.js";
import { fill, h, show, sync } from "../dom.js";
import { count, escapeRegExp, number } from "../format.js";
import { icon } from "../icons.js";
import { may, me } from "../me.js";
import { toast } from "../notices.js";
import { button, choice, confirmation, empty, heading, searchBox } from "../parts.js";
import { remember } from "../routes.js";
import { liveSearch } from "../search.js";
import { addDocuments, chooseModel, FIELDS, openDocument } from "./knowledge-dialogs.js";

const PAGE = 100;
const PASSAGES = 20;

/** Whether this is a collection of the operator, which a tenant can only read. */
const isShared = (collection) => Boolean(me?.account?.shared_knowledge.includes(collection));
const mayChange = (collection) => may("manage") && !isShared(collection);

export async function knowledgePage({ params, place, signal }) {
  const { tenant } = params;
  let names = await asTenant(tenant).list("collections");
  const state = {
    tenant,
    collection: params.collection ?? names[0],
    query: params.query ?? "",
    where: params.where ?? "",
    how: params.how === "grep" ? "grep" : "search",
  };
  const page = h("div");
  const picker = h("select", { "aria-label": "Collection", onchange: (e) => set({ collection: e.target.value }) });
  const results = resultList(state, place, signal);

  function set(change) {
    remember(Object.assign(state, change));
    results.changed();
    draw();
  }

  function onAdded(collection, watched) {
    if (signal.aborted) return;
    names = [...new Set([...names, collection])].sort();
    if (watched || !state.collection) return set({ collection });
    results.reload();
    draw();
  }

  function deleteCollection() {
    const { collection } = state;
    const consequence = ["All documents of ", h("strong", collection), " are deleted. This cannot be undone."];
    confirmation("Delete this collection?", consequence, "Delete the collection", async () => {
      await asTenant(tenant).remove(path`collections/${collection}`);
      toast(["Deleted ", h("bdi", collection), "."]);
      names = names.filter((name) => name !== collection);
      if (!signal.aborted) set({ collection: names[0] });
    });
  }

  const target = () => (state.collection && !isShared(state.collection) ? state.collection : "default");
  const add = () =>
    may("manage") &&
    button(".primary", () => addDocuments(tenant, target(), names, onAdded), icon("plus"), "Add documents");
  const settings = [
    button(".danger", deleteCollection, icon("trash"), "Delete collection"),
    button("", () => chooseModel(state, results.changed), "Embedding model"),
  ];
  const about = () => [
    "Search a collection just as an agent does.",
    tenant && [" These belong to ", h("bdi", tenant), "."],
  ];
  const ways = [
    ["search", "Ranked"],
    ["grep", "Exact"],
  ];
  const browser = () =>
    h(
      "div",
      heading("Knowledge", about(), may("manage") && settings, add()),
      h(
        "div.filters.knowledge",
        picker,
        searchBox("Search", state.query, (query) => set({ query })),
        h("input", {
          value: state.where,
          placeholder: `Filter: ${FIELDS}`,
          "aria-label": "Filter",
          oninput: (e) => set({ where: e.target.value }),
        }),
        choice("How to match", ways, state.how, (how) => set({ how })),
      ),
      results.node,
    );
  const welcome = () => h("div", heading("Knowledge", about()), noCollections(tenant, add()));

  function draw() {
    // A job can link to a collection that nothing has been written to, and the list has only those that exist.
    const options = [...new Set([...names, state.collection])].filter(Boolean);
    const option = (name) => h("option", { value: name }, name === name.trim() ? name : `“${name}”`);
    sync(picker, options, { key: String, render: option });
    picker.value = state.collection;
    for (const each of settings) each.hidden = !mayChange(state.collection);
    show(page, { any: names.length > 0 }, names.length ? browser : welcome);
  }

  draw();
  return page;
}

function noCollections(tenant, add) {
  const hint = h(
    "p",
    "Agents search collections of your documents, and quote them.",
    may("operator") && " Add files here, or a whole folder from a terminal.",
  );
  const sample = may("operator") && !tenant && h("pre.sample", "airwing ingest docs/ --collection handbook");
  return h("div.card", empty("knowledge", "No collections yet", hint, add, sample));
}

/** The documents or the hits that `state` asks for. Returns a `liveSearch`. */
function resultList(state, place, signal) {
  place.rows ??= PAGE;
  const [summary, rows, nothing] = [h("header.soft", { tabindex: -1 }), h("div"), h("div")];
  const more = button(".quiet.more", () => ((place.rows += PAGE), search.reload()), "Show more");
  summary.hidden = more.hidden = true;

  async function load(stop) {
    if (!state.collection) return;
    const asked = { ...state, where: state.where.trim() };
    const found = await (asked.query.trim() ? hits : documents)(asTenant(state.tenant, stop), asked, place.rows);
    const render = (item) => (item.text === undefined ? documentRow(asked, item.key, onRemoved) : hitRow(asked, item));
    sync(rows, found.items, { key: (item) => JSON.stringify([asked, item]), render });
    if (!found.more && document.activeElement === more) rows.lastChild?.querySelector("button").focus();
    fill(summary, found.summary, found.notice && h("small.warning", found.notice));
    fill(nothing, !found.items.length && found.nothing);
    [summary.hidden, more.hidden] = [!found.items.length, !found.more];
  }

  /** The focus goes to a neighbour, so that the keyboard keeps its place in the list. */
  function onRemoved(row) {
    (row.nextSibling ?? row.previousSibling)?.querySelector("button").focus({ preventScroll: true });
    search.reload();
  }

  const search = liveSearch(signal, h("div.card.results", summary, rows, nothing, more), load);
  return { ...search, changed: () => ((place.rows = PAGE), search.changed()) };
}

async function documents(api, { collection, where }, most) {
  const keys = await api.list(path`collections/${collection}/documents`, { where }, most);
  return {
    items: keys.map((key) => ({ key })),
    more: keys.more,
    summary: `${keys.more ? "The first " : ""}${count(keys.length, "document")}`,
    nothing: empty("knowledge", where ? "No document matches the filter" : "This collection is empty"),
  };
}

async function hits(api, { collection, query, how, where }, most) {
  const route = path`collections/${collection}/${how}`;
  if (how === "search") {
    const { items, notice } = await api.get(route, { query, where, top_k: PASSAGES });
    const nothing = empty("search", "Nothing found", h("p", "Try other words."), notice && h("small.warning", notice));
    return { items, notice, nothing, summary: `${count(items.length, "passage")}, best first` };
  }
  const items = await api.list(route, { query, where }, most);
  return {
    items,
    more: items.more,
    summary: `${number(items.length)} of ${items.total === null ? "very many lines" : count(items.total, "line")}`,
    nothing: empty("search", "Nothing found", h("p", "Exact matching looks for the very text, within one line.")),
  };
}

const opener = (asked, key, hit) =>
  button(".link", () => openDocument(asked, key, hit), icon("file"), h("bdi.line", key));

function documentRow(asked, key, onRemoved) {
  const { tenant, collection } = asked;
  function remove() {
    const consequence = [h("strong", key), " is removed from ", h("bdi", collection), ". This cannot be undone."];
    const removing = () => asTenant(tenant).remove(path`collections/${collection}/documents/${key}`);
    confirmation("Remove this document?", consequence, "Remove the document", removing).then(
      (done) => done && onRemoved(row),
    );
  }
  const label = `Remove ${key}`;
  const row = h(
    "article.document",
    opener(asked, key),
    mayChange(collection) &&
      h("button.quiet.square", { "aria-label": label, title: label, onclick: remove }, icon("trash")),
  );
  return row;
}

function hitRow(asked, hit) {
  const ranked = asked.how === "search";
  const place = [hit.page && `page ${hit.page}`, `line ${hit.line}`, ...hit.headings].filter(Boolean).join(" · ");
  return h(
    "article",
    h(
      "div.row",
      opener(asked, hit.key, hit),
      h("small.line.grow", place),
      ranked && h("span.tag", { title: "Score" }, hit.score.toFixed(2)),
    ),
    h("p.prose", { dir: "auto" }, marked(hit.text.trim(), asked.query, ranked)),
  );
}

/** The text with the query marked. The index stems words, so a ranked query marks words by their start. */
function marked(passage, query, ranked) {
  const stems = (query.match(/[\p{L}\p{N}]{3,}/gu) ?? []).map((word) => word.replace(/(?<=.{4})(s|ed|ing)$/, ""));
  if (ranked && !stems.length) return passage;
  const pattern = ranked ? `(?<![\\p{L}\\p{N}])(?:${stems.join("|")})\\p{Ll}{0,4}` : escapeRegExp(query);
  return passage.split(new RegExp(`(${pattern})`, "iu")).map((piece, index) => (index % 2 ? h("mark", piece) : piece));
}

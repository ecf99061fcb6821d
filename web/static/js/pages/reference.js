// The API's reference, drawn from its OpenAPI document.

import { get, key } from "../api.js";
import { fill, h } from "../dom.js";
import { copyButton } from "../job/copy.js";
import { me } from "../me.js";
import { heading, searchBox } from "../parts.js";
import { remember } from "../routes.js";
import { EVENT_KINDS } from "./reference-events.js";
import { inRunningOrder, sampleOf } from "./reference-samples.js";

export async function referencePage({ params }) {
  const spec = await get("../openapi.json");
  const resolve = (schema) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);
  const operations = Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
      resolve,
    })),
  );
  const [sections, contents] = [h("div.stack"), h("nav.tags.contents", { "aria-label": "Sections" })];
  function draw(query) {
    const matches = (...texts) => texts.join(" ").toLowerCase().includes(query.trim().toLowerCase());
    const card = (title, ...content) =>
      h("section.card.routes", { tabindex: -1 }, h("header", h("h2", title)), content);
    const found = operations.filter((each) => matches(each.method, each.path, each.summary, ...each.tags));
    const cards = [
      ...[...Map.groupBy(found, (each) => each.tags[0])].map(([tag, members]) =>
        card(tag, inRunningOrder(members).map(route)),
      ),
      ...EVENT_KINDS.flatMap(({ title, about, types }) => {
        const some = types.filter((type) => matches(title, ...type));
        return some.length
          ? card(title, h("p.inset.soft", prose(about)), h("dl.event-types", some.map(eventType)))
          : [];
      }),
    ];
    const jump = (card) =>
      h("button.small", { onclick: () => (card.scrollIntoView(), card.focus()) }, card.firstChild.textContent);
    fill(contents, cards.map(jump)).hidden = cards.length < 2;
    fill(sections, cards.length ? cards : h("p.card.blank", "No route or event matches."));
  }
  draw(params.text ?? "");
  const about =
    "Lists have `items` and a `cursor`; errors have `error.code` and `error.message`. A key goes in `Authorization: Bearer`. " +
    "The samples need curl 7.82 or later, and act on this server. Later ones use what earlier ones have made. " +
    "MCP clients connect to `/mcp`, which is not listed here.";
  return [
    heading("HTTP API", prose(about), h("a.button", { href: "openapi.json" }, "openapi.json")),
    h(
      "div.filters",
      searchBox("Find a route or an event", params.text, (text) => (remember({ text }), draw(text))),
    ),
    contents,
    sections,
  ];
}

const eventType = ([type, meaning, fields]) =>
  h(
    "div",
    h("dt", h("code", type)),
    h(
      "dd",
      prose(meaning),
      fields &&
        h(
          "div.tags",
          fields.split(" ").map((name) => h("code.tag", name)),
        ),
    ),
  );

function sample(operation) {
  // A server without keys refuses an Authorization header once it has a tenant.
  const { command, variables } = sampleOf(operation, !me || Boolean(key.get()));
  return h(
    "div.example",
    h(
      "header",
      h("h3", "Sample"),
      copyButton("the sample", () => command),
    ),
    h("pre.sample", command),
    variables.map(([name, meaning]) => h("small", h("code", name), meaning && ` is ${meaning}.`)),
  );
}

const prose = (text = "") => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));

function route(operation) {
  const { method, path, summary } = operation;
  const node = h(
    "details",
    h(
      "summary",
      h("span.method", { class: method }, method),
      h("code.grow", path),
      h("span.soft.roomy", summary[0] + summary.slice(1).toLowerCase()),
    ),
  );
  node.addEventListener("toggle", () => node.append(h("div.route", sample(operation), fields(operation))), {
    once: true,
  });
  return node;
}

function fields({ description, parameters = [], requestBody, responses, security, resolve }) {
  const body = requestBody?.content["application/json"].schema;
  const scopes = security[0]?.key ?? [];
  const part = (title, ...content) => h("section", h("h3", title), content);
  const answers = Object.entries(responses).filter(([status]) => status !== "default");
  return h(
    "div",
    description && h("p", prose(description)),
    scopes.length > 0 && h("p.soft", prose(`Needs the scope ${scopes.map((each) => `\`${each}\``).join(" and ")}.`)),
    parameters.length > 0 &&
      part(
        "Parameters",
        parameters.map((each) => property(each.name, each.schema, each.required, resolve, each.in)),
      ),
    body && part("Body", properties(body, resolve, true)),
    answers.map(([status, { content, description }]) => {
      const schema = content?.["application/json"]?.schema;
      return part(
        `Response ${status}`,
        schema
          ? properties(schema, resolve)
          : h("p.soft", description === "Successful Response" ? (content ? "Text." : "No body.") : prose(description)),
      );
    }),
  );
}

/** The schema of the object that this one is, may be, or is a list or a map of. */
function objectIn(schema, resolve) {
  const { properties, anyOf, items, additionalProperties } = (schema = resolve(schema));
  if (properties) return schema;
  return (anyOf ?? [items ?? additionalProperties])
    .filter((each) => each instanceof Object)
    .map((each) => objectIn(each, resolve))
    .find(Boolean);
}

function properties(schema, resolve, marksRequired = false) {
  const { properties = {}, required = [] } = objectIn(schema, resolve) ?? {};
  return Object.entries(properties).map(([name, each]) =>
    property(name, each, marksRequired && required.includes(name), resolve),
  );
}

function property(name, schema, required, resolve, place) {
  const facts = [place, typeOf(schema, resolve), schema.default != null && `default ${JSON.stringify(schema.default)}`];
  return h(
    "div.property",
    h("code", name),
    " ",
    h("small", facts.filter(Boolean).join(" · ")),
    required && h("small.warning", " required"),
    schema.description && h("p.soft", prose(schema.description)),
    properties(schema, resolve),
  );
}

function typeOf(schema, resolve) {
  schema = resolve(schema);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return schema.anyOf.map((each) => typeOf(each, resolve)).join(" or ");
  return schema.items ? `list of ${typeOf(schema.items, resolve)}` : (schema.format ?? schema.type ?? "any JSON");
}

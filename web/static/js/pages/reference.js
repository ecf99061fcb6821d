// The API's reference, drawn from its OpenAPI document.

import { fill, h } from "../dom.js";
import { heading } from "../parts.js";

export async function referencePage() {
  const spec = await (await fetch("openapi.json")).json();
  const resolve = (schema) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);
  const operations = Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
      resolve,
    })),
  );
  const sections = h("div.stack");
  const draw = (query) => {
    const found = operations.filter((each) =>
      `${each.method} ${each.path} ${each.summary}`.toLowerCase().includes(query.toLowerCase()),
    );
    const groups = [...Map.groupBy(found, (each) => each.tags[0])];
    fill(
      sections,
      groups.map(([tag, members]) => h("section.card.routes", h("header", h("h2", tag)), members.map(route))),
    );
    if (!groups.length) fill(sections, h("p.soft", "No route matches."));
  };
  draw("");
  const about =
    "Lists have `items` and a `cursor`; errors have `error.code` and `error.message`. A key goes in `Authorization: Bearer`.";
  return [
    heading("HTTP API", prose(about), h("a.button", { href: "openapi.json" }, "openapi.json")),
    h(
      "div.filters",
      h("input.grow", {
        type: "search",
        placeholder: "Find a route",
        "aria-label": "Find a route",
        oninput: (e) => draw(e.target.value),
      }),
    ),
    sections,
  ];
}

const prose = (text = "") => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));

function route(operation) {
  const { method, path, summary, description, parameters = [], requestBody, responses, resolve } = operation;
  const body = requestBody?.content["application/json"].schema;
  const scopes = operation.security[0]?.key ?? [];
  const part = (title, ...content) => h("section", h("h3", title), content);
  const answers = Object.entries(responses).filter(([status]) => status !== "default");
  return h(
    "details",
    h(
      "summary",
      h("span.method", { class: method }, method),
      h("code.grow", path),
      h("span.soft.roomy", summary[0] + summary.slice(1).toLowerCase()),
    ),
    h(
      "div.route",
      h(
        "div",
        description && h("p", prose(description)),
        scopes.length > 0 &&
          h("p.soft", prose(`Needs the scope ${scopes.map((each) => `\`${each}\``).join(" and ")}.`)),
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
              : h("p.soft", description === "Successful Response" ? "No body." : prose(description)),
          );
        }),
      ),
      h("pre.sample", curl(operation, body)),
    ),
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

function curl({ method, path, parameters = [], security, resolve }, body) {
  const query = parameters
    .filter((each) => each.in === "query" && each.required)
    .map(({ name }) => `${name}=${name.toUpperCase()}`);
  const url = new URL(`.${path.replace(/{(\w+)}/g, (_, name) => name.toUpperCase())}`, location.href);
  url.search = query.join("&");
  const lines = [`curl ${method === "GET" ? "" : `-X ${method} `}'${url}'`];
  if (security.length) lines.push('-H "Authorization: Bearer $KEY"');
  if (body) {
    const { properties, required = [] } = objectIn(body, resolve);
    const sample = (name) => properties[name].examples?.[0] ?? (properties[name].items ? [] : name.toUpperCase());
    lines.push(`--json '${JSON.stringify(Object.fromEntries(required.map((name) => [name, sample(name)])))}'`);
  }
  return lines.join(" \\\n  ");
}

// Builds elements. Strings become text nodes, and nothing in the console ever parses markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button.primary", { href, onclick }, "text", child, [more])`. The attributes can be left out. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);
export const svg = (selector, ...rest) => build((tag) => document.createElementNS(SVG, tag), selector, rest);

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const { style, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  Object.assign(element.style, style); // the content security policy forbids the attribute
  return fill(element, rest);
}

/** Replaces the element's children. null, false and "" are skipped. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity))
    if (child != null && child !== false && child !== "") element.append(child);
  return element;
}

const drawn = new WeakMap();

/** Shows a list, and leaves alone each row whose version is the same: its focus, selection and typed text stay. */
export function sync(parent, items, { key, version = JSON.stringify, render }) {
  const old = drawn.get(parent) ?? new Map();
  const rows = new Map();
  for (const item of items) {
    const [id, now] = [key(item), version(item)];
    const row = old.get(id);
    rows.set(id, row && row.version === now ? row : { version: now, node: render(item) });
  }
  let focus = null;
  for (const [id, row] of old) {
    if (rows.get(id) === row) continue;
    const at = focusable(row.node).indexOf(document.activeElement);
    if (at >= 0 && rows.has(id)) focus = focusable(rows.get(id).node)[at];
    row.node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of rows.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  focus?.focus({ preventScroll: true });
  drawn.set(parent, rows);
}

const focusable = (node) => [...node.querySelectorAll("a, button, summary, input, textarea")];

/** Draws `render(data)` in the parent, unless it shows that data already. */
export function show(parent, data, render) {
  sync(parent, data ? [data] : [], { key: () => 0, render });
}

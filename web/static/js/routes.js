// The console's own addresses. They live after the "#", so the server has one page to serve.

import { queryString } from "./api.js";

export const href = (page, params) => `#/${page}${queryString(params)}`;
export const itemHref = (page, name, params) => href(`${page}/${encodeURIComponent(name)}`, params);
export const jobHref = (id) => itemHref("jobs", id);
export const sessionHref = ({ session, tenant }) => itemHref("sessions", session, { tenant });

export function current() {
  const [, page, id, query] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  return {
    page: page || "jobs",
    id: id && decodeURIComponent(id),
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Keeps a page's state in its address, without loading it again. */
export function remember(params) {
  history.replaceState(history.state, "", (location.hash.split("?")[0] || "#/jobs") + queryString(params));
}

export function setTitle(text) {
  document.title = `${text} · Airwing`;
}

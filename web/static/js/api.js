// Talks to the HTTP API. The key goes in a header only, which is why events are read with fetch and not EventSource.

import { pause, whenVisible } from "./timing.js";

const KEY = "airwing.key";
// How long the server may take to begin its answer. A write may have files to read.
const READ_MS = 30_000;
const WRITE_MS = 300_000;

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

class ApiError extends Error {
  constructor(status, { code, message }) {
    super(message);
    Object.assign(this, { status, code });
  }

  /** Whether a retry of the same request may succeed. */
  get transient() {
    return this.status === 0 || this.status > 500;
  }
}

/** A name as one segment of a path. Browsers resolve "." and "..", so the API takes them with a "~" in front. */
const segment = (name) => (/^~*\.\.?$/.test(name) ? `~${name}` : encodeURIComponent(name));

/** path`jobs/${id}` encodes each name. */
export const path = (parts, ...names) => String.raw({ raw: parts }, ...names.map(segment));

export function queryString(params = {}) {
  const text = new URLSearchParams(
    Object.entries(params).filter(([, value]) => value != null && value !== ""),
  ).toString();
  return text && `?${text}`;
}

/** As JSON.parse, but a 64-bit id keeps its digits: a person must see the very arguments that they approve. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

/** What a person typed in a field for JSON. `undefined` if it is blank, so that a request leaves it out. */
export function typedJson(text, what, example) {
  try {
    return text.trim() ? parse(text) : undefined;
  } catch {
    throw new Error(`The ${what} must be JSON, such as ${example}.`);
  }
}

const unreachable = () => new ApiError(0, { code: "unreachable", message: "The server does not answer." });

async function request(method, route, { query, body, signal, tenant, onProgress } = {}) {
  const headers = {};
  const sentKey = key.get();
  if (sentKey) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sentKey))}`;
  if (tenant) headers["Airwing-Tenant"] = encodeURIComponent(tenant);
  if (body) headers["Content-Type"] = "application/json";
  const late = new AbortController();
  let timer = null;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => late.abort(), method === "GET" ? READ_MS : WRITE_MS);
  };
  wait();
  const response = await (onProgress ? upload : fetch)(`v1/${route}${queryString(query)}`, {
    method,
    headers,
    signal: signal ? AbortSignal.any([signal, late.signal]) : late.signal,
    body: JSON.stringify(body),
    onProgress: (share) => (wait(), onProgress(share)),
  })
    .catch((error) => Promise.reject(signal?.aborted ? error : unreachable()))
    .finally(() => clearTimeout(timer));
  if (response.ok) return response;
  // A late refusal of the key before must not throw out the one that has replaced it.
  if (response.status === 401 && sentKey === key.get()) dispatchEvent(new Event("unauthorized"));
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error ?? { message: `The server answered with status ${response.status}.` });
}

/** As `fetch`, which cannot tell how much of a body it has sent. */
function upload(url, { method, headers, signal, body, onProgress }) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open(method, url);
    for (const [name, value] of Object.entries(headers)) sending.setRequestHeader(name, value);
    sending.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    sending.onload = () => resolve(new Response(sending.response || null, { status: sending.status }));
    sending.onerror = sending.onabort = reject;
    signal.addEventListener("abort", () => sending.abort());
    sending.send(body);
  });
}

async function call(method, route, options) {
  const text = await (await request(method, route, options)).text();
  return text ? parse(text) : null;
}

/**
 * Requests that are made as `tenant`. Its sessions and collections are named within it, so the operator must say.
 * `signal` aborts its reads.
 */
export function asTenant(tenant, signal) {
  const get = (route, query) => call("GET", route, { query, tenant, signal });
  return {
    tenant,
    get,
    /** As `get`, but null if there is no such item. */
    find: (route) => get(route).catch((error) => (error.status === 404 ? null : Promise.reject(error))),
    blob: async (route, query) => (await request("GET", route, { query, tenant })).blob(),
    /** `onProgress(share)` is told how much of the body has been sent, from 0 to 1. */
    post: (route, body, onProgress) => call("POST", route, { body, tenant, onProgress }),
    remove: (route) => call("DELETE", route, { tenant }),
    put: (route, body, onProgress) => call("PUT", route, { body, tenant, onProgress }),
    patch: (route, body, onProgress) => call("PATCH", route, { body, tenant, onProgress }),
    /** The items of a list, page after page, up to `most`. `more` says whether it goes on. Some have a `total`. */
    async list(route, query = {}, most = Infinity) {
      let [items, cursor, total] = [[], null, null];
      do {
        const page = await get(route, { ...query, cursor, limit: Math.min(most - items.length, 1000) });
        [items, cursor, total] = [items.concat(page.items), page.cursor, total ?? page.total];
      } while (cursor && items.length < most);
      return Object.assign(items, { more: Boolean(cursor), total });
    },
  };
}

export const { get, find, list, post, remove } = asTenant(null);

/**
 * Hands a job's events to `onEvents`, a batch at a time, to its end; and resumes when the stream breaks.
 * A hidden tab lets go of its stream, since a browser opens only six connections to one server.
 */
export async function follow(id, signal, onEvents) {
  let after = null;
  while (!signal.aborted) {
    await whenVisible();
    const attempt = new AbortController();
    const stop = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: stop });
    try {
      const response = await request("GET", path`jobs/${id}/events`, { query: { deltas: true, after }, signal: stop });
      if (response.status === 204) return;
      for await (const events of batches(response.body)) {
        after = events.at(-1).id;
        onEvents(events);
        if (events.at(-1).type === "job_ended") return;
      }
    } catch (error) {
      if (!stop.aborted && !error.transient) throw error;
    } finally {
      attempt.abort();
    }
    await pause(1000);
  }
}

/** The events that a job has logged, after the one with the id `after`. */
export async function eventsSoFar(id, after) {
  const response = await request("GET", path`jobs/${id}/events`, { query: { follow: false, after } });
  const events = [];
  if (response.status !== 204) for await (const batch of batches(response.body)) events.push(...batch);
  return events;
}

async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => Promise.reject(unreachable()));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    // A `stream_error` has no type. The stream ends after it, and the next request meets the error if it lasts.
    const events = lines
      .filter((line) => line.startsWith("data: "))
      .map((line) => parse(line.slice(6)))
      .filter((e) => e.type);
    if (events.length) yield events;
  }
}

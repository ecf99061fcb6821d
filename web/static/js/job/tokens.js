// Asks the server for the tokens of Markdown. The texts of one drawing share a request, and the answers are cached.

import { post } from "../api.js";

// The server's limits on one request.
const MAX_TEXTS = 100;
const MAX_CHARS = 100_000;
const CACHED_CHARS = 2_000_000;

const cache = new Map(); // a text's blocks, oldest first
let cachedChars = 0;
let queue = new Map(); // a text's promise and its resolvers, until the request goes

/** The blocks of a text that has been parsed, null if it cannot be, or undefined if that is not known yet. */
export const knownBlocks = (text) => (text.length > MAX_CHARS ? null : cache.get(text));

/** The text's blocks, or null if it is past the server's limits. Rejects if the server does not answer. */
export async function blocksOf(text) {
  if (knownBlocks(text) !== undefined) return knownBlocks(text);
  if (!queue.size) queueMicrotask(flush);
  if (!queue.has(text)) queue.set(text, Promise.withResolvers());
  return queue.get(text).promise;
}

async function flush() {
  const waiting = queue;
  const left = [...waiting.keys()];
  queue = new Map();
  while (left.length) {
    let size = 0;
    const beyond = left.findIndex((text, index) => index === MAX_TEXTS || (size += text.length) > MAX_CHARS);
    const texts = left.splice(0, beyond < 0 ? left.length : beyond);
    try {
      const { items } = await post("markdown", { texts });
      texts.forEach((text, index) => waiting.get(text).resolve(keep(text, items[index])));
    } catch (error) {
      for (const text of texts) waiting.get(text).reject(error);
    }
  }
}

function keep(text, blocks) {
  if (!cache.has(text)) cachedChars += text.length;
  cache.set(text, blocks);
  for (const oldest of cache.keys()) {
    if (cachedChars <= CACHED_CHARS) break;
    cache.delete(oldest);
    cachedChars -= oldest.length;
  }
  return blocks;
}

// Numbers, times and names, in words that are quick to read.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => whole.format(value);
export const compact = (value) => short.format(value).replace("K", "k");
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const moment = (time) => new Date(time).toLocaleString();
/** In the reader's zone, which it names. */
export const zonedTime = (time) =>
  new Date(time).toLocaleString([], {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
    timeZoneName: "short",
  });
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

export function dollars(cost) {
  if (cost == null) return "–";
  return cost > 0 && cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
}

export function bytes(size) {
  return size < 1000 ? `${size} B` : size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} d ago`;
}

/** How long a job has taken since it started. */
export function elapsed({ started_at, finished_at }) {
  if (!started_at) return "–";
  return duration(Math.max(0, (finished_at ? new Date(finished_at) : Date.now()) - new Date(started_at)) / 1000);
}

/** Spells out the characters that are invisible or that reorder text, so that what is read is what will run. */
export function revealed(text) {
  const escape = (char) => `\\u{${char.codePointAt(0).toString(16)}}`;
  // Two joiners and the emoji selector are part of ordinary writing.
  return text.replace(/(?![\n\t\u200c\u200d\ufe0f])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu, escape);
}

export const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

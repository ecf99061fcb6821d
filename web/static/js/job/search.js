// Searches the timeline's entries for text as it is shown, and marks what it finds.

import { asText, escapeRegExp, revealed } from "../format.js";
import { callState, decisionText, HANDLINGS, preview, stepFacts } from "./entries.js";

const MOST_MARKS = 500;

export function entryHolds(item, query, story) {
  if (item.searched?.version !== item.version) {
    const reply = item.reply?.content ?? "";
    const parts = item.reply
      ? [`step ${item.number}`, stepFacts(item), reply, reply.replace(/[*_`~\\]/g, "")]
      : [item.text, item.facts, item.body];
    const calls = item.calls?.map((call) => callText(call, story)) ?? [];
    item.searched = { version: item.version, own: parts.join("\n").toLowerCase(), calls };
  }
  return item.searched.own.includes(query) || item.searched.calls.some((text) => text.includes(query));
}

/** Whether the search found its text in this call, which then opens. */
export const callHolds = (call, query) => call.step.searched.calls[call.step.calls.indexOf(call)].includes(query);

function callText(call, story) {
  const { decision, result } = call;
  const shown = [call.arguments, decision?.arguments, call.rewritten].flatMap((values) =>
    Object.entries(values ?? {}).map(([name, value]) => revealed(`${name}: ${asText(value)}`)),
  );
  const parts = [call.name, preview(call.arguments), ...shown, call.error, callState(call, story)?.[1]];
  parts.push(
    HANDLINGS[result?.replayed]?.[1],
    decision && decisionText(decision),
    result?.content,
    result?.path,
    result?.traceback,
  );
  return parts.join("\n").toLowerCase();
}

/** Marks the query in `parent`. It changes no element, so text that is selected stays so. */
export function markMatches(parent, query) {
  const ranges = [];
  const pattern = new RegExp(escapeRegExp(query), "giu");
  const texts = document.createTreeWalker(parent, NodeFilter.SHOW_TEXT);
  while (query && ranges.length < MOST_MARKS && texts.nextNode()) {
    const node = texts.currentNode;
    for (const { index, 0: found } of node.data.matchAll(pattern)) {
      const range = { startContainer: node, startOffset: index, endContainer: node, endOffset: index + found.length };
      if (ranges.push(new StaticRange(range)) === MOST_MARKS) break;
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

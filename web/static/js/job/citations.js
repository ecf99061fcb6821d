// An answer's citations: the marks in its text and the list below it. Each opens the passage that the model saw.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { openDocument } from "../pages/knowledge-dialogs.js";
import { button, dialog, text } from "../parts.js";

// The worker has decided what is cited. This only finds where: [1], [^1], [1, 2], [1-3] and 【1†source】.
const MARK = /([[［【] ?\^?\d(?:[\d ,;，、^&–—-]|and){0,400}(?:†[^】\n]{0,80})?[\]］】])/;
const RANGE = /(\d+)(?: ?[–—-] ?\^?(\d+))?/g;

/** The text, with a button for each mark that names one of `about.citations`. */
export function withCitations(content, about) {
  if (!about.citations?.length) return content;
  return content.split(MARK).map((part, index) => {
    const ranges = index % 2 ? [...part.split("†")[0].matchAll(RANGE)] : [];
    const named = ({ number }) => ranges.some(([, first, last = first]) => number >= first && number <= last);
    const cited = about.citations.filter(named);
    if (!cited.length) return part;
    const mark = button(".cite", () => openPassages(cited, about), part);
    return Object.assign(mark, { title: cited.map(({ key }) => key).join(", ") });
  });
}

export const sources = (about) =>
  about.citations?.length > 0 &&
  h(
    "ul.sources",
    { "aria-label": "Sources" },
    about.citations
      .toSorted((a, b) => a.number - b.number)
      .map((each) =>
        h(
          "li",
          button(".small", () => openPassages([each], about), h("span.line", nameOf(each))),
        ),
      ),
  );

const nameOf = ({ number, key, line, page }) => [
  `[${number}] `,
  h("bdi", key),
  h("span.soft", ` · ${page ? `page ${page}` : `line ${line}`}`),
];

function openPassages(cited, { workspace, at }) {
  function whole({ collection, key, line, text: passage }) {
    if (collection === null) return workspace.link({ path: key, at }, icon("file"), "Open the file");
    const open = () => openDocument({ tenant: workspace.tenant, collection }, key, { text: passage, line, column: 1 });
    return button(".link", open, icon("knowledge"), h("span.line", "Open the document in ", h("bdi", collection)));
  }
  dialog(
    cited.length > 1 ? "Cited passages" : "Cited passage",
    cited.map((each) => h("section.passage", h("h3", nameOf(each)), text("p.prose.block", each.text), whole(each))),
  );
}

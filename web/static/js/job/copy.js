// A button that copies text, and says so.

import { fill, h } from "../dom.js";
import { button } from "../parts.js";

const SAID_MS = 1500;

export function copyButton(what, textOf) {
  const says = h("span", { "aria-live": "polite" }, "Copy");
  const node = button(".quiet.small.copy", copy, says, h("span.unseen", ` ${what}`));
  async function copy() {
    if (navigator.clipboard) await navigator.clipboard.writeText(textOf());
    else copyBySelection(textOf(), node);
    fill(says, "Copied");
    setTimeout(() => fill(says, "Copy"), SAID_MS);
  }
  return node;
}

/** A page that is served over plain HTTP has no `navigator.clipboard`. */
function copyBySelection(text, beside) {
  const holder = h("textarea.unseen", text);
  beside.after(holder);
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  beside.focus();
  if (!copied) throw new Error("The browser did not allow the copy. Select the text instead.");
}

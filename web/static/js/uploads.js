// Files that the user picks, as the API takes them, and the progress of sending them.

import { fill, h } from "./dom.js";
import { bytes, count, percent } from "./format.js";
import { lastingToast } from "./notices.js";

const MAX_BYTES = 45e6; // in base64, a little under the server's limit on a body

/**
 * Calls `send(encoded, onProgress)` with `[name, { base64 }]` for each of the input's files, and shows its progress
 * below the input. If the form goes in the meantime, the progress moves to a toast.
 */
export async function sendFiles(input, send) {
  const files = [...input.files];
  if (!files.length) return send([]);
  const size = files.reduce((sum, file) => sum + file.size, 0);
  if (size > MAX_BYTES) {
    throw new Error("The files are over 45 MB in all. Send larger ones with the airwing command or the Python client.");
  }
  const [bar, words] = [h("progress", { "aria-label": "Upload" }), h("small")];
  const node = h("div.upload", bar, words);
  function onProgress(share) {
    const what = `${count(files.length, "file")}, ${bytes(size)}`;
    fill(words, share < 1 ? `Sending ${what}: ${percent(share)}` : `Sent ${what}. The server is reading…`);
    if (share < 1) bar.value = share;
    else bar.removeAttribute("value");
  }
  let dismiss = null;
  const removal = new MutationObserver(() => node.isConnected || (dismiss ??= lastingToast(node)));
  const askBeforeLeaving = (event) => event.preventDefault();
  onProgress(0);
  input.closest("label").after(node);
  removal.observe(document.querySelector("main"), { childList: true });
  addEventListener("beforeunload", askBeforeLeaving);
  try {
    const encoded = await Promise.all(files.map(async (file) => [file.name, { base64: await base64Of(file) }]));
    return await send(encoded, onProgress);
  } finally {
    removeEventListener("beforeunload", askBeforeLeaving);
    removal.disconnect();
    dismiss?.();
    node.remove();
  }
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

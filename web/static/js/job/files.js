// A workspace file: its text or its picture, and its download.

import { asTenant, path } from "../api.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { icon } from "../icons.js";
import { button, dialog, text } from "../parts.js";

const RASTER = /^image\/(png|jpeg|gif|webp|bmp|avif)$/;
const MAX_PREVIEW_BYTES = 32e6;
const MAX_SIDE = 2000;

/** `file` is an item of the session's list of files, a message's attachment, or only `{ path }` for a text. */
export async function openFile({ session, tenant }, file) {
  const { blob, get } = asTenant(tenant);
  const query = { version: file.version };
  const content = () => blob(path`sessions/${session}/files/${file.path}/content`, query);
  const shown = file.width || (RASTER.test(file.media_type) && file.size <= MAX_PREVIEW_BYTES);
  const preview = shown && (await picture(await content(), file.path));
  dialog(
    file.path,
    preview || text("pre.block", (await get(path`sessions/${session}/files/${file.path}`, query)).text, 50_000),
    file.media_type && h("small", `${file.media_type} · ${bytes(file.size)}`),
    button("", async () => save(file.path.split("/").pop(), await content()), icon("offload"), "Download"),
  );
}

/** Pixels on a canvas. The file gets no URL, so whatever it holds cannot be opened as a page. Null if it is damaged. */
async function picture(content, name) {
  const image = await createImageBitmap(content).catch(() => null);
  if (!image) return null;
  const scale = Math.min(1, MAX_SIDE / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas.picture", { width, height, role: "img", "aria-label": name });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  image.close();
  return canvas;
}

export function save(name, content) {
  // Not a type that a browser would run, whatever the name says.
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

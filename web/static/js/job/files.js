// A session's files: a picture in the page, and the dialog with a file's versions, its text and its download.

import { asTenant, path } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, moment } from "../format.js";
import { icon } from "../icons.js";
import { button, dialog, text } from "../parts.js";
import { copyButton } from "./copy.js";
import { answer } from "./markdown.js";

export const RASTER = /^image\/(png|jpeg|gif|webp|bmp|avif)$/;
const MAX_BYTES = { inline: 10e6, dialog: 32e6 };
const MAX_SIDE = { inline: 1200, dialog: 2000 };
const MOST_VERSIONS = 1000;
const CACHED_PICTURES = 30;

/** A `wanted` file has a `path`, and maybe a `version` or the id of the event `at` which to take the latest. */
export function workspaceOf({ session, tenant }, signal) {
  const api = asTenant(tenant);
  const route = (file) => path`sessions/${session}/files/${file.path}`;
  const contentOf = (file) => api.blob(`${route(file)}/content`, { version: file.version });
  const versionsOf = (file) => api.list(`${route(file)}/versions`, {}, MOST_VERSIONS);
  const pictures = new Map();

  async function open(wanted) {
    const versions = await versionsOf(wanted);
    let file = pick(versions, wanted);
    const [facts, tools, preview] = [h("small.grow"), h("span"), h("div.preview")];
    const option = ({ file: { version }, time }) =>
      h("option", { value: version, selected: version === file.version }, `Version ${version} · ${moment(time)}`);
    const onchange = ({ target }) => draw((file = versions[target.selectedIndex].file));
    const download = async () => save(file.path.split("/").pop(), await contentOf(file));
    async function draw(shown) {
      fill(facts, `${shown.media_type} · ${bytes(shown.size)}`);
      fill(tools);
      preview.ariaBusy = "true";
      const view = await viewOf(shown).catch((error) => ({ body: h("p.problem", error.message) }));
      if (shown !== file) return;
      fill(tools, view.tools);
      fill(preview, view.body).ariaBusy = null;
    }
    dialog(
      file.path,
      h(
        "div.row.filebar",
        versions.length > 1 && h("select.small", { "aria-label": "Version", onchange }, versions.map(option)),
        facts,
        tools,
        button(".primary.small", download, icon("offload"), "Download"),
      ),
      preview,
    );
    draw(file);
  }

  async function viewOf(file) {
    const drawn = isPicture(file, "dialog") && (await picture(await contentOf(file), file.path, "dialog"));
    if (drawn) return { body: drawn };
    const content = (await api.get(route(file), { version: file.version })).text;
    const folder = file.path.replace(/[^/]*$/, "");
    if (/\.(md|markdown)$/i.test(file.path)) return answer(content, { workspace, folder });
    const converted = file.has_text && !/^text\/(?!html)|json|xml$/.test(file.media_type);
    return {
      body: [
        converted && h("small", "This is the text that the agent reads. Download saves the original file."),
        text("pre.block", content, 50_000),
      ],
      tools: file.has_text && copyButton("the text", () => content),
    };
  }

  /** The bytes of a picture that is small enough to show unasked, or else null. */
  function pictureData(wanted) {
    const key = JSON.stringify([wanted.path, wanted.version, wanted.at]);
    const load = async () => {
      const file = pick(await versionsOf(wanted), wanted);
      return isPicture(file, "inline") ? contentOf(file) : null;
    };
    if (!pictures.has(key)) pictures.set(key, load());
    if (pictures.size > CACHED_PICTURES) pictures.delete(pictures.keys().next().value);
    return pictures.get(key).catch(() => (pictures.delete(key), null));
  }

  // A picture is fetched when it comes near the window. Until then, and if it cannot be drawn, its link stands there.
  const loaders = new WeakMap();
  const nearing = new IntersectionObserver(
    (changes) => {
      for (const { target } of changes.filter((change) => change.isIntersecting)) {
        nearing.unobserve(target);
        loaders.get(target)();
      }
    },
    { rootMargin: "400px" },
  );
  signal.addEventListener("abort", () => nearing.disconnect());

  const workspace = {
    tenant,
    link: (wanted, ...content) => button(".link", () => open(wanted), content),
    image(wanted, alt) {
      const node = workspace.link(wanted, icon("file"), h("bdi.line", wanted.path));
      loaders.set(node, async () => {
        const content = await pictureData(wanted);
        const drawn = content && (await picture(content, alt || wanted.path, "inline"));
        if (drawn) Object.assign(fill(node, drawn), { className: "inline-picture", title: wanted.path });
      });
      nearing.observe(node);
      return node;
    },
    /** The images that a message showed to the model. A scan has an attachment for each page. */
    images(attachments = []) {
      const files = new Map(attachments.map((each) => [`${each.version} ${each.path}`, each]));
      return (
        files.size > 0 &&
        h(
          "div.pictures",
          [...files.values()].map((each) => workspace.image(each)),
        )
      );
    },
  };
  return workspace;
}

/** `versions` are newest first. A text may name a file before it is written, and then means the first version. */
function pick(versions, { version, at = Infinity }) {
  const found = versions.find(({ file, event }) => (version ? file.version === version : Number(event) <= Number(at)));
  if (!found && versions.more) throw new Error(`Only the latest ${MOST_VERSIONS} versions of a file open here.`);
  return (found ?? versions.at(-1)).file;
}

const isPicture = (file, where) => RASTER.test(file.media_type) && file.size <= MAX_BYTES[where];

/** Pixels on a canvas. The file gets no URL, so whatever it holds cannot be opened as a page. Null if it is damaged. */
async function picture(content, name, where) {
  const image = await createImageBitmap(content).catch(() => null);
  if (!image) return null;
  const scale = Math.min(1, MAX_SIDE[where] / Math.max(image.width, image.height));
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

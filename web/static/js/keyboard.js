// The keyboard's shortcuts, and the guard that keeps typed text from running them.

import { h } from "./dom.js";
import { dialog } from "./parts.js";
import { mayOpen, placeOf, PLACES } from "./places.js";
import { href } from "./routes.js";

const SENTENCE_MS = 2000; // a longer pause ends a run of typing

export function listenForKeys(main) {
  addEventListener("input", noteTyping, { capture: true });
  addEventListener("pointerdown", () => (typing = null), { capture: true });
  addEventListener("keydown", finishSentence, { capture: true });
  addEventListener("keydown", (event) => shortcut(event, main));
}

let typing = null; // { field, until }

function noteTyping({ target, inputType }) {
  if (inputType) typing = { field: target, until: performance.now() + SENTENCE_MS };
}

/** A field can go while a person types in it. The rest of their sentence joins its draft, and does nothing else. */
function finishSentence(event) {
  if (!typing || event.key === "Shift" || event.key === "CapsLock") return;
  const { field, until } = typing;
  const gone = !field.checkVisibility({ visibilityProperty: true });
  const isText = [...event.key].length === 1 || event.key === "Backspace" || event.key === "Enter";
  if (!gone || !isText || event.ctrlKey || event.metaKey || performance.now() > until) return void (typing = null);
  event.preventDefault();
  event.stopPropagation();
  typing.until = performance.now() + SENTENCE_MS;
  if (event.key === "Backspace") field.value = [...field.value].slice(0, -1).join("");
  else field.value += event.key === "Enter" ? "\n" : event.key;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

const reachable = () => PLACES.filter((place) => place.letter && mayOpen(place));

let lastKey = "";

function shortcut(event, main) {
  if (event.key === "Escape" && event.target.matches(":is(input, textarea, select):not(dialog *)")) {
    event.preventDefault(); // or a search box would be emptied
    main.focus({ preventScroll: true });
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
  const place = lastKey === "g" && reachable().find(({ letter }) => letter === event.key);
  lastKey = event.key;
  if (place) location.hash = href(place.page);
  else if (event.key === "n" && mayOpen(placeOf("new"))) location.hash = href("new");
  else if (event.key === "/") main.querySelector("[type=search]")?.focus();
  else if (event.key === "?") showShortcuts();
  else return;
  event.preventDefault();
}

export function showShortcuts() {
  const rows = [
    ...(mayOpen(placeOf("new")) ? [["n", "New job"]] : []),
    ...reachable().map(({ name, letter }) => [`g ${letter}`, name]),
    ["/", "Search this page"],
    ["Esc", "Leave a text box. In the chart: all steps"],
    ["← → Home End", "In the chart: choose a step"],
    ["PageUp PageDown", "In the chart: the last or next mark"],
    ["+ -", "In the chart: zoom"],
    ["Ctrl Enter", "Submit from a text box"],
  ];
  const keysOf = (keys) => keys.split(" ").map((each) => h("kbd", each));
  const facts = rows.map(([keys, does]) => [h("dt", does), h("dd", keysOf(keys))]);
  dialog("Keyboard shortcuts", h("dl.facts", facts));
}

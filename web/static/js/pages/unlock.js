// Asks for an API key.

import { h } from "../dom.js";
import { empty, form } from "../parts.js";

export function unlockPage(refused, unlock) {
  const input = h("input", {
    name: "key",
    type: "password",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
    placeholder: "API key",
    "aria-label": "API key",
  });
  return h(
    "div.card.unlock",
    empty(
      "lock",
      "This server needs a key",
      h("p", "Enter a tenant's key, or one of its ", h("code", "AIRWING_API_KEYS"), ". Only this tab keeps it."),
      form(".row", ({ key }) => unlock(key.trim()), input, h("button.primary", "Unlock")),
      refused && h("p.problem", { role: "alert" }, "The server does not know that key."),
    ),
  );
}

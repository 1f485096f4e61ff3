// Search by words, which finds a first example for a user who has none.

import { $ } from "./dom.js";
import { AFRESH, go, onChange, state } from "./state.js";

$("words").onsubmit = (event) => {
  event.preventDefault();
  go({ ...AFRESH, id: null, using: "", text: $("text").value.trim() || null });
};

let shown;

onChange(() => {
  if (state.text !== shown) $("text").value = (shown = state.text) ?? "";
  $("search").classList.toggle("worded", !!state.text && !state.id);
  if (state.text) document.title = `${state.text} · lookalike`;
});

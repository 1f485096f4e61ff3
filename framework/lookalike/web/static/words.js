// Search by words, which finds a first example for a user who has none.

import { $ } from "./dom.js";
import { AFRESH, go, onChange, state, unlabelled } from "./state.js";

$("words").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value.trim() || null;
  go({ ...AFRESH, ...(text !== state.text && unlabelled()), id: null, using: "", text });
};

let shown;

onChange(() => {
  if (state.text !== shown) $("text").value = (shown = state.text) ?? "";
  $("search").classList.toggle("worded", !!state.text && !state.id && !state.edit);
  if (state.text) document.title = `${state.text} · lookalike`;
});

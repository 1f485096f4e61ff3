// Judge the matches quickly: from the keyboard, and many at once.

import { $ } from "./dom.js";
import { correct, markAll, toggle } from "./marks.js";
import { rowLength, shown } from "./results.js";
import { go, state } from "./state.js";

const VERDICTS = { r: "right", w: "wrong" };

const cards = () => [...$("hits").querySelectorAll(".hit:not([hidden])")];

function focus(card) {
  card?.querySelector(".frame").focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
}

function markUpTo(at, verdict) {
  markAll(shown().hits.slice(0, at + 1), verdict);
}

addEventListener("keydown", (event) => {
  const { target, ctrlKey, metaKey, altKey, shiftKey } = event;
  const isTaken = target.closest("input:read-write, select, dialog, .editing #stage");
  if (isTaken || ctrlKey || metaKey || altKey || !$("hits").offsetParent) return;
  const [key, all] = [event.key.toLowerCase(), cards()];
  const at = all.indexOf(target.closest(".hit"));
  const steps = { arrowleft: -1, arrowright: 1, arrowup: -rowLength, arrowdown: rowLength };
  if (key === "m") focus(all[0]);
  else if (key === "n" && state.collect) $("next-round").click();
  else if (at < 0) return;
  else if (key in steps) focus(all[at + steps[key]]);
  else if (key === "e") correct(shown().hits[at]);
  else if (key in VERDICTS) {
    if (!state.collect) go({ collect: true }); // so that the next card is still the next
    if (shiftKey) markUpTo(at, VERDICTS[key]);
    else toggle(shown().hits[at], VERDICTS[key]);
    focus(all[at + 1]);
  } else return;
  event.preventDefault();
});

$("hits").addEventListener(
  "click",
  (event) => {
    const button = event.shiftKey && event.target.closest("[aria-pressed]");
    if (!button) return;
    event.stopPropagation();
    markUpTo(cards().indexOf(button.closest(".hit")), button.className);
  },
  { capture: true },
);

// The editor gives the keyboard back to the card that was last used.
$("hits").addEventListener("focusin", ({ target }) => {
  for (const card of cards()) card.classList.toggle("current", card.contains(target));
});

for (const [id, wanted, verdict] of [
  ["accept-same", (hit) => hit.verified, "right"],
  ["accept-rest", (hit) => !hit.weak, "right"],
  ["reject-rest", () => true, "wrong"],
]) {
  $(id).onclick = () => markAll(shown().hits.filter(wanted), verdict);
}

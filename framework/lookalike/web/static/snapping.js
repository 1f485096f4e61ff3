// While boxes are collected, show each match as it will be saved: snapped, and with its mask.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { toast } from "./messages.js";
import { onCards } from "./results.js";
import { go, isSnapping, onChange, saved, state } from "./state.js";
import { inTurn, successor } from "./tasks.js";

const nextList = successor();
const switches = [$("snap"), $("masks")];

let cards = [];
let wasOn = false;

async function snap(card, signal) {
  if (card.hidden) return;
  try {
    card.snapped ??= await api.snap(api.reference(card.hit), signal);
    if (card.snapped.mask && !signal.aborted) card.crop.outlineWith(card.snapped);
  } catch (error) {
    if (signal.aborted || error.status === 404) return;
    toast(`Boxes cannot be snapped. ${error.message}`, 20);
    go({ snap: false }, { replace: true });
  }
}

function workAhead() {
  const signal = nextList();
  wasOn = isSnapping() && !state.review;
  if (wasOn) inTurn(cards, 1, signal, (card) => snap(card, signal));
  else for (const { crop, hit } of cards) crop.outlineWith(hit);
}

onCards((shown) => {
  cards = shown;
  if (wasOn) workAhead();
});

onChange(() => {
  if (wasOn !== (isSnapping() && !state.review)) workAhead();
  for (const box of switches) box.checked = state.snap;
  $("snapping").textContent = saved.snapping ? `${saved.snapping} to go` : "";
});

$("tighten").hidden = !api.choices.snap;
for (const box of switches) {
  box.parentNode.hidden = !api.choices.snap;
  box.onchange = () => go({ snap: box.checked }, { replace: true });
}

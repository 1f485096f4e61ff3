// Marking hits right or wrong, and the strip of marks that the search is learning from.

import * as api from "./api.js";
import { overlap } from "./boxes.js";
import { Crop } from "./crop.js";
import { $, element, icon } from "./dom.js";
import { AFRESH, go, onChange, state } from "./state.js";
import { labelOf } from "./messages.js";

const DOUBLE_CLICK = { time: 1000, distance: 6 }; // milliseconds, and screen pixels
const VERDICTS = {
  right: { label: "Right", sign: "yes", title: "Find more like this one" },
  wrong: { label: "Wrong", sign: "no", title: "Find fewer like this one" },
};

// A hit's box shifts a little from one round to the next.
const isSameBox = (mark, hit) => api.isSamePicture(mark, hit) && overlap(mark.box, hit.box) > 0.5;

export const verdictOn = (hit) =>
  Object.keys(VERDICTS).find((verdict) => state[verdict].some((mark) => isSameBox(mark, hit)));

function without(hit) {
  const others = (marks) => marks.filter((mark) => mark !== hit && !isSameBox(mark, hit));
  return { right: others(state.right), wrong: others(state.wrong) };
}

function toggle(hit, verdict) {
  const [marks, { id, box, mirrored, angle, score, verified, corners }] = [without(hit), hit];
  const mark = { id, box, mirrored, angle, score, verified, corners };
  if (verdictOn(hit) !== verdict) marks[verdict].push(mark);
  go(marks);
}

// A mark moves the matches, so a double click's second half would land on another.
let marking = null;
addEventListener(
  "click",
  (event) => {
    const repeats =
      event.detail &&
      event.timeStamp - marking?.timeStamp < DOUBLE_CLICK.time &&
      Math.hypot(event.x - marking.x, event.y - marking.y) < DOUBLE_CLICK.distance;
    if (repeats) event.stopPropagation();
    else marking = event.target.closest?.(".actions [aria-pressed]") ? event : null;
  },
  { capture: true },
);

function showVerdict(button) {
  button.ariaPressed = String(verdictOn(button.hit) === button.className);
  return button;
}

/** The buttons that go with a hit. */
export function actionsFor(hit, findLabel) {
  const buttons = Object.entries(VERDICTS).map(([verdict, { label, sign, title }]) => {
    const properties = { className: verdict, title, hit, onclick: () => toggle(hit, verdict) };
    return showVerdict(element("button", properties, icon(sign), label));
  });
  const title = "Search for this";
  const find = element("button", { title, ariaLabel: title }, icon("find"), findLabel ? title : "");
  find.onclick = () => go({ ...AFRESH, id: hit.id, box: hit.box });
  return [...buttons, find];
}

function chip(mark, verdict) {
  const button = element("button", { className: "frame" });
  const item = element("li", { className: verdict }, button, icon(VERDICTS[verdict].sign));
  const arm = (frame, name) => {
    frame.title = frame.ariaLabel = `Forget that ${name} is ${verdict}`;
    frame.onclick = () => go(without(mark));
    return frame;
  };
  arm(button, "this");
  api.picture(mark.id).then(
    (picture) => {
      const crop = new Crop("button", picture, mark);
      button.replaceWith(arm(crop.frame, labelOf(picture)));
      crop.load();
    },
    () => {}, // the search's notes say why
  );
  return item;
}

let chips = new Map();

onChange(() => {
  const marks = Object.keys(VERDICTS).flatMap((verdict) =>
    state[verdict].map((mark) => [mark, verdict]).reverse(),
  );
  if (!marks.length && !state.collect && $("marks").hidden) return;
  document.querySelectorAll(".actions [aria-pressed]").forEach(showVerdict);
  const keys = marks.map((pair) => JSON.stringify(pair));
  chips = new Map(keys.map((key, at) => [key, chips.get(key) ?? chip(...marks[at])]));
  $("mark-list").replaceChildren(...chips.values());
  $("tally").textContent = `${state.right.length} right, ${state.wrong.length} wrong`;
  $("marks").hidden = !marks.length && !state.collect;
  $("collect").checked = state.collect;
  $("next-round").hidden = !state.collect;
});

$("collect").onchange = () => go({ collect: $("collect").checked });
$("forget").onclick = () => go({ right: [], wrong: [] });

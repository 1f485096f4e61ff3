// Marking hits right or wrong, and the strip of marks that the search is learning from.

import * as api from "./api.js";
import { overlap } from "./boxes.js";
import { Crop } from "./crop.js";
import { $, element, icon } from "./dom.js";
import { editBox } from "./editor.js";
import { allSaved, save, savedMark } from "./labels.js";
import { alsoLabelled, labelOf, toast } from "./messages.js";
import { AFRESH, go, marked, onChange, saved, state } from "./state.js";

const CHIPS = 24;
const DOUBLE_CLICK = { time: 1000, distance: 6 }; // milliseconds, and screen pixels
const VERDICTS = {
  right: { label: "Right", sign: "yes", title: "Find more like this one" },
  wrong: { label: "Wrong", sign: "no", title: "Find fewer like this one" },
};

const verdictOf = (mark) => (mark.right ? "right" : "wrong");

/** A hit's box shifts a little from one round to the next, and a mark's may have been corrected. */
export const isSameMatch = (mark, hit) =>
  api.isSamePicture(mark, hit) &&
  [mark.box, mark.origin ?? mark.box].some(
    (box) => overlap(box, hit.box) > api.choices.limits.same_match,
  );

const markOn = (hit) => saved.marks.findLast((mark) => isSameMatch(mark, hit));

export const verdictOn = (hit) => markOn(hit) && verdictOf(markOn(hit));

/** Save a change that may mark these hits, and say if one of them has another label. */
async function judge(hits, changeFor) {
  const query = state.box && { id: state.id, box: state.box };
  saved.picked = null;
  await save(() => ({ query, ...changeFor() }));
  const shared = hits.map(markOn).find((mark) => mark?.also.length);
  if (shared) toast(`An object in ${labelOf(shared)} is ${alsoLabelled(shared)}.`);
}

export const toggle = (hit, verdict) =>
  judge([hit], () =>
    verdictOn(hit) === verdict
      ? { remove: [savedMark(markOn(hit))] }
      : { [verdict]: [api.reference(hit)] },
  );

/** Mark, in one step, those of the hits that have no mark. */
export const markAll = (hits, verdict) =>
  judge(hits, () => ({ [verdict]: hits.filter((hit) => !verdictOn(hit)).map(api.reference) }));

export async function correct(hit) {
  $("detail").close();
  if (!state.collect) go({ collect: true }, { replace: true });
  if (verdictOn(hit) !== "right") await toggle(hit, "right");
  if (verdictOn(hit) === "right") editBox(markOn(hit));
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
export function actionsFor(hit, isWide) {
  const buttons = Object.entries(VERDICTS).map(([verdict, { label, sign, title }]) => {
    const properties = { className: verdict, title, hit, onclick: () => toggle(hit, verdict) };
    return showVerdict(element("button", properties, icon(sign), label));
  });
  const tool = (sign, title, onclick) =>
    element("button", { title, ariaLabel: title, onclick }, icon(sign), isWide ? title : "");
  return [
    ...buttons,
    tool("edit", "Correct the box", () => correct(hit)),
    tool("find", "Search for this", () => go({ ...AFRESH, id: hit.id, box: hit.box })),
  ];
}

function chip(mark) {
  const [crop, verdict] = [new Crop("button", mark, mark), verdictOf(mark)];
  crop.frame.title = crop.frame.ariaLabel = `Forget that ${labelOf(mark)} is ${verdict}`;
  crop.frame.onclick = () => save(() => ({ remove: [savedMark(mark)] }));
  crop.load();
  return element("li", { className: verdict }, crop.frame, icon(VERDICTS[verdict].sign));
}

let chips = new Map();
let left = ""; // the label, while it has marks

onChange(() => {
  if (left && !state.name && (state.box || state.text)) {
    toast(`This search begins a new label. “${left}” is saved: choose it under Label to add to it.`);
  }
  left = saved.marks.length ? state.name : "";
  document.querySelectorAll(".actions [aria-pressed]").forEach(showVerdict);
  const newest = saved.marks.slice(-CHIPS).reverse();
  const keys = newest.map((mark) => JSON.stringify(mark));
  chips = new Map(keys.map((key, at) => [key, chips.get(key) ?? chip(newest[at])]));
  $("mark-list").replaceChildren(...chips.values());
  $("tally").textContent = `${marked(true).length} right, ${marked(false).length} wrong`;
  $("forget").hidden = !saved.marks.length;
  $("collect").checked = state.collect;
  $("next-round").hidden = $("many").hidden = !state.collect;
  $("name").placeholder = saved.unnamed ? state.name : "such as “car”";
  if (document.activeElement !== $("name")) $("name").value = saved.unnamed ? "" : state.name;
});

// A first name is for the marks so far. After that, another name is another label.
$("name").onchange = async () => {
  const name = $("name").value.trim();
  if (!state.name) await allSaved(); // a first mark may be on its way
  if (name && saved.unnamed && saved.marks.length) return save(() => ({ rename: name }));
  saved.picked = name;
  left = "";
  go({ name });
};
$("collect").onchange = () => go({ collect: $("collect").checked });
$("forget").onclick = () => save(() => ({ forget: true }));

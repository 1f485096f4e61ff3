// A picture with all its labels, on the stage. The selected box is the stage's own.

import * as api from "./api.js";
import { wholeOf } from "./boxes.js";
import { maskOf } from "./crop.js";
import { $, element, place } from "./dom.js";
import { isSaving, save } from "./labels.js";
import { alsoLabelled, quoted } from "./messages.js";
import { announce, go, onChange, saved, state } from "./state.js";

let selected = null; // a mark, or what will be one once it is saved
let pen = ""; // the label of new boxes, if it is not the state's
let shown = {};

const marks = () => (saved.picture?.id === state.edit ? saved.picture.marks : []);
const isSelected = (mark) =>
  String(mark.box) === String(selected?.box) && mark.label === (selected.label || state.name);
const isSnappedFrom = ({ box, origin, label }) => (mark) =>
  mark.label === (label || state.name) && String(mark.origin) === String(origin ?? box);
export const isComplete = (picture) => saved.complete.includes(api.keyOf(picture));

export const selectedBox = () => selected?.box;

function select(mark) {
  selected = mark ?? null;
  announce();
}

export function editBox(mark) {
  selected = mark;
  go({ edit: mark.id });
  $("stage").focus({ preventScroll: true });
  $("stage").scrollIntoView({ block: "nearest" });
}

/** Save a box in place of an old one. Either may be null. */
function replace(old, next) {
  save((name) => ({
    label: next?.label || name,
    remove: old ? [{ id: old.id, box: old.box, label: old.label || name }] : [],
    drawn: next && { id: next.id, box: next.box },
  }));
  select(next);
}

export function putBox(box, isNew) {
  if (isNew || !selected) replace(null, { id: state.edit, box, label: pen });
  else if (String(box) !== String(selected.box)) replace(selected, { ...selected, box });
}

function setLabel(label) {
  pen = label;
  if (selected && label) replace(selected, { ...selected, label });
  else announce();
}

export const deleteBox = () => selected && replace(selected, null);

async function tighten() {
  const { id, box, label } = selected;
  $("tighten").ariaBusy = "true";
  await save((name) => ({ tighten: { id, box, label: label || name } }));
  $("tighten").ariaBusy = "false";
}

/** Select the smallest box at a point or, on a second click, the next that is there. */
export function selectAt([x, y]) {
  const holds = ({ box: [left, top, width, height] }) =>
    x >= left && x <= left + width && y >= top && y <= top + height;
  const area = ({ box }) => box[2] * box[3];
  const under = marks().filter(holds);
  under.sort((a, b) => area(a) - area(b));
  select(under[(under.findIndex(isSelected) + 1) % under.length]);
}

function selectNext(step) {
  const at = marks().findIndex(isSelected);
  select(marks().at((Math.max(at, step < 0 ? 0 : -1) + step) % marks().length));
}

/** What each key does, beside those that move a box. */
export function actionOf(key) {
  const label = saved.labels[key - 1];
  if (label) return () => setLabel(label.name);
  return {
    "]": () => selectNext(1),
    "[": () => selectNext(-1),
    s: () => api.choices.snap && $("tighten").click(),
    c: () => $("complete").click(),
    n: () => $("next").click(),
    p: () => $("previous").click(),
    Escape: () => (selected ? select(null) : $("done").click()),
  }[key];
}

function outline(mark) {
  const number = saved.labels.findIndex(({ name }) => name === mark.label);
  const text = mark.also.length ? `${mark.label}, ${alsoLabelled(mark)}` : mark.label;
  const node = element("div", { className: "labelled" }, element("span", {}, text));
  if (mark.mask) node.append(maskOf(mark.mask, mark.box));
  node.classList.toggle("selected", isSelected(mark));
  node.classList.toggle("shared", mark.also.length > 0);
  node.style.setProperty("--hue", 140 + 137.5 * number); // the golden angle keeps hues apart
  return place(node, mark.box, wholeOf(mark));
}

onChange(() => {
  const isGone = !isSaving() && saved.picture?.id === state.edit && !marks().some(isSelected);
  if (selected?.id !== state.edit) selected = null;
  else if (isGone) selected = marks().find(isSnappedFrom(selected)) ?? null;
  else if (!isSaving()) selected = marks().find(isSelected) ?? selected;
  if (state.name !== shown.name) pen = "";
  const outlines = JSON.stringify([marks(), selected, saved.labels]);
  if (outlines !== shown.outlines) $("boxes").replaceChildren(...marks().map(outline));
  shown = { name: state.name, outlines };
  document.body.classList.toggle("editing", !!state.edit);
  $("stage").setAttribute("aria-describedby", state.edit ? "editor-keys" : "keys");
  $("annotate").hidden = !!state.edit || !!state.id?.startsWith("u");
  if (!state.edit) return;
  if (document.activeElement !== $("pen")) $("pen").value = selected?.label || pen || state.name;
  $("delete").disabled = $("tighten").disabled = !selected;
  $("complete").disabled = !saved.labels.some(({ boxes }) => boxes);
  $("complete").ariaPressed = String(isComplete({ id: state.edit }));
  const unchecked = saved.picture?.id === state.edit ? saved.picture.unchecked : [];
  $("unchecked").textContent = unchecked.length ? `Not yet checked for ${quoted(unchecked)}` : "";
});

$("pen").onchange = () => setLabel($("pen").value.trim());
$("pen").onkeyup = ({ key }) => key === "Enter" && $("stage").focus(); // once it has changed
$("delete").onclick = deleteBox;
$("tighten").onclick = tighten;
$("complete").onclick = () => {
  const id = state.edit;
  save(() => ({ complete: { [id]: !isComplete({ id }) } }));
};
$("annotate").onclick = () => {
  go({ edit: state.id });
  $("stage").focus({ preventScroll: true });
};
$("done").onclick = () => {
  go({ edit: null });
  document.querySelector(".current .frame")?.focus({ preventScroll: true });
};

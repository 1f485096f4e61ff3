// Draw, move and resize the box, and pan and zoom, by mouse, pen or touch.

import { between, moved, resized } from "./boxes.js";
import { $ } from "./dom.js";
import { putBox, selectAt } from "./editor.js";
import { showBox } from "./query.js";
import { anticipate } from "./search.js";
import { stage } from "./stage.js";
import { go, state, withBox } from "./state.js";

const SLOP = 5; // screen pixels that a click may wander

const pointers = new Map();
let drag = null;
let spaceHeld = false;

const pointOf = (event) => [event.clientX, event.clientY];
const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
const wantsPan = () => spaceHeld || $("pan").ariaPressed === "true";

// A box that fills the picture would leave nowhere to begin another.
const isOnBox = ({ target }) => target.matches("#box:not(.large), [data-grip]");

/** Return a function from the pointer's place in the picture to the box that it then means. */
function gesture(event) {
  const { box, picture } = stage;
  const [start, grip] = [stage.locate(pointOf(event)), event.target.dataset.grip];
  if (grip) return (now) => resized(box, grip, minus(now, start), picture);
  if (isOnBox(event)) return (now) => moved(box, minus(now, start), picture);
  return (now) => between(start, now, picture);
}

function abandon() {
  if (drag) showBox();
  drag = null;
  anticipate(null);
}

function pinch(before, now, other) {
  const factor = Math.hypot(...minus(now, other)) / (Math.hypot(...minus(before, other)) || 1);
  stage.zoom(factor, stage.locate([(before[0] + other[0]) / 2, (before[1] + other[1]) / 2]));
  stage.pan(minus(now, before).map((distance) => distance / 2));
}

$("stage").addEventListener("pointerdown", (event) => {
  if (!stage.picture) return;
  getSelection().removeAllRanges();
  $("stage").setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointOf(event));
  if (pointers.size > 1 || event.button || wantsPan()) abandon();
  else drag = { from: pointOf(event), boxAt: gesture(event), isNew: !isOnBox(event), begun: false };
});

$("stage").addEventListener("pointermove", (event) => {
  const [before, now] = [pointers.get(event.pointerId), pointOf(event)];
  if (!before || !stage.picture) return;
  const other = [...pointers.values()].find((point) => point !== before);
  pointers.set(event.pointerId, now);
  if (other) return pinch(before, now, other);
  if (!drag) return stage.pan(minus(now, before));
  drag.begun ||= Math.hypot(...minus(now, drag.from)) > SLOP;
  const box = drag.boxAt(stage.locate(now));
  if (!drag.begun || String(box) === String(stage.box)) return;
  stage.setBox(box);
  if (!state.edit) anticipate(box);
});

$("stage").addEventListener("pointerup", (event) => {
  const ended = drag;
  pointers.delete(event.pointerId);
  drag = null;
  if (ended && state.edit) {
    if (ended.begun) putBox(stage.box, ended.isNew);
    else selectAt(stage.locate(pointOf(event)));
  } else if (ended?.begun) go(withBox(stage.box), { later: true });
  anticipate(null);
});

$("stage").addEventListener("pointercancel", (event) => {
  pointers.delete(event.pointerId);
  abandon();
});

$("stage").addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    // A touchpad's pinch arrives as small steps with Ctrl held.
    const step = event.deltaY * (event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.002);
    stage.zoom(Math.exp(-step), stage.locate(pointOf(event)));
  },
  { passive: false },
);

$("stage").addEventListener("contextmenu", (event) => event.preventDefault());

function setPanning(held) {
  spaceHeld = held;
  $("stage").classList.toggle("panning", wantsPan());
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") abandon();
  if (event.key === " " && event.target.matches("#stage, body:has(#stage:hover)")) {
    event.preventDefault();
    setPanning(true);
  }
});
addEventListener("keyup", (event) => event.key === " " && setPanning(false));
addEventListener("blur", () => setPanning(false));

$("pan").onclick = () => {
  $("pan").ariaPressed = String($("pan").ariaPressed !== "true");
  setPanning(false);
};

// Make, move and resize the box from the keyboard.

import { clipped, moved, resized } from "./boxes.js";
import { $ } from "./dom.js";
import { actionOf, deleteBox, putBox } from "./editor.js";
import { stage } from "./stage.js";
import { AFRESH, go, onChange, state, withBox } from "./state.js";
import { ARROWS, ZOOMS } from "./viewport.js";

const STEP = 8; // screen pixels
const REST = 350; // milliseconds without a key, after which the box counts as let go

let timer;

const commit = () => go(withBox(stage.box));

function startingBox() {
  const [x, y, width, height] = stage.visible;
  return clipped([x + width / 3, y + height / 3, width / 3, height / 3], stage.picture);
}

function nudged(direction, resize) {
  const { box, picture, scales } = stage;
  const shift = direction.map((sign, axis) => sign * Math.max(STEP / scales[axis], 1));
  if (!resize) return moved(box, shift, picture);
  return resized(
    box,
    "se",
    shift.map((by, axis) => Math.max(by, 1 - box[axis + 2])),
    picture,
  );
}

$("stage").addEventListener("keydown", (event) => {
  if (!stage.picture || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in ARROWS) {
    stage.setBox(stage.box ? nudged(ARROWS[event.key], event.shiftKey) : startingBox());
    stage.followBox();
    clearTimeout(timer);
    if (!state.edit) timer = setTimeout(commit, REST);
  } else if (event.key === "Enter") {
    if (state.edit) putBox(startingBox(), true);
    else go(withBox(stage.box ?? startingBox()));
  } else if (event.key === "Delete" || event.key === "Backspace") {
    if (state.edit) deleteBox();
    else go(AFRESH);
  } else if (state.edit && actionOf(event.key)) actionOf(event.key)();
  else if (event.key in ZOOMS) stage.zoom(ZOOMS[event.key]);
  else return;
  event.preventDefault();
});

$("stage").addEventListener("keyup", ({ key }) => {
  if (state.edit && key in ARROWS && stage.box) putBox(stage.box);
});

let subject;
onChange(() => {
  const now = String([state.id, state.box, state.edit]);
  if (now !== subject) clearTimeout(timer);
  subject = now;
});

// Draw, move and resize the box by mouse, pen or touch.

import { between, moved, resized } from "./boxes.js";
import { $ } from "./dom.js";
import { putBox, selectAt } from "./editor.js";
import { showBox } from "./query.js";
import { anticipate } from "./search.js";
import { stage } from "./stage.js";
import { go, state, withBox } from "./state.js";
import { minus, pointOf } from "./viewport.js";

const SLOP = 5; // screen pixels that a click may wander

let drag = null;
let spaceHeld = false;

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

function setDrag(next) {
  drag = next;
  stage.isDrawing = !!next;
}

function abandon() {
  if (drag) showBox();
  setDrag(null);
  anticipate(null);
}

$("stage").addEventListener("pointerdown", (event) => {
  if (!stage.picture) return;
  if (stage.pointers.size > 1 || event.button || wantsPan()) abandon();
  else setDrag({ from: pointOf(event), boxAt: gesture(event), isNew: !isOnBox(event), box: null });
});

$("stage").addEventListener("pointermove", (event) => {
  if (!drag || !stage.picture) return;
  if (!drag.box && Math.hypot(...minus(pointOf(event), drag.from)) <= SLOP) return;
  drag.box = drag.boxAt(stage.locate(pointOf(event)));
  if (String(drag.box) === String(stage.box)) return;
  stage.setBox(drag.box);
  if (!state.edit) anticipate(drag.box);
});

$("stage").addEventListener("pointerup", (event) => {
  const ended = drag;
  setDrag(null);
  if (ended && state.edit) {
    if (ended.box) putBox(ended.box, ended.isNew);
    else selectAt(stage.locate(pointOf(event)));
  } else if (ended?.box) go(withBox(ended.box), { later: true });
  anticipate(null);
});

$("stage").addEventListener("pointercancel", abandon);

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

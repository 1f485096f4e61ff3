// A match laid over the query: side by side, flipping, and as their difference, in one view.

import * as api from "./api.js";
import { longerSide, stretchOf, wholeOf } from "./boxes.js";
import { $, element, place } from "./dom.js";
import { labelOf } from "./messages.js";
import { pause, successor } from "./tasks.js";
import { ARROWS, Viewport, ZOOMS } from "./viewport.js";

const FIRST_SIDE = 1024;
const STEP = 40; // screen pixels
const FLIP = 600; // milliseconds
const REST = 150; // milliseconds for which the view must rest before its detail is fetched
const LAYERS = ["query", "hit", "difference"];

const panes = [...$("compare").querySelectorAll(".pane")];
const [nextPair, nextView] = [successor(), successor()];
const view = new Viewport(panes, () => sharpen(nextView()));

let pair = null;
let flipping;

/** Put an answer's three pictures on both sheets, in one frame. The mode chooses among them. */
async function lay(answer, region, className, signal) {
  const imageOf = (layer) => {
    const src = `data:image/jpeg;base64,${answer[layer]}`;
    const image = element("img", { className: `${className} of-${layer}`, src, alt: "" });
    return place(image, region, wholeOf(answer));
  };
  const sheets = [LAYERS.map(imageOf), [imageOf("hit")]];
  await Promise.all(sheets.flat().map((image) => image.decode()));
  if (signal.aborted) return;
  for (const old of $("compare").querySelectorAll(`.${className}`)) old.remove();
  sheets.forEach((images, at) => panes[at].firstElementChild.append(...images));
  return sheets[0][0];
}

async function sharpen(signal) {
  const { picture, visible, scale } = view;
  const wanted = Math.min(scale * devicePixelRatio, 1);
  if (wanted * Math.max(picture.width, picture.height) <= FIRST_SIDE) return;
  await pause(REST);
  try {
    const side = wanted * longerSide(visible, view.stretch);
    const answer = await api.compare(pair, visible, side, signal);
    await lay(answer, visible, "fine", signal);
  } catch (error) {
    if (!signal.aborted) $("compare-status").textContent = error.message;
  }
}

const flip = () => $("compare").classList.toggle("flipped");

function setFlipping(isOn) {
  clearInterval(flipping);
  $("flipping").ariaPressed = String(isOn);
  if (isOn) flipping = setInterval(flip, FLIP);
}

export function setMode(mode) {
  $("compare").dataset.mode = mode;
  $("compare").classList.remove("flipped");
  setFlipping(mode === "flip" && !matchMedia("(prefers-reduced-motion)").matches);
}

export function closeComparison() {
  nextPair();
  nextView();
  setFlipping(false);
  pair = view.picture = null;
  for (const pane of panes) pane.firstElementChild.replaceChildren();
}

export async function showComparison({ id, box }, hit) {
  if (pair?.hit === hit) return;
  closeComparison();
  const signal = nextPair();
  pair = { id, box, hit };
  for (const name of $("compare").querySelectorAll("bdi")) name.textContent = labelOf(hit);
  $("compare-status").textContent = "Aligning…";
  try {
    const answer = await api.compare(pair, null, FIRST_SIDE, signal);
    const image = await lay(answer, wholeOf(answer), "coarse", signal);
    if (signal.aborted) return;
    view.stretch = stretchOf(answer, image);
    $("compare-status").textContent = "";
    view.picture = { width: answer.width, height: answer.height };
    view.fit();
  } catch (error) {
    if (!signal.aborted) $("compare-status").textContent = error.message;
  }
}

function flipByHand() {
  setFlipping(false);
  flip();
}

$("panes").addEventListener("keydown", (event) => {
  if (!view.picture || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in ARROWS) view.pan(ARROWS[event.key].map((sign) => -sign * STEP));
  else if (event.key in ZOOMS) view.zoom(ZOOMS[event.key]);
  else if (event.key === " ") flipByHand();
  else return;
  event.preventDefault();
  event.stopPropagation(); // elsewhere, arrows go to another match
});
$("flipping").onclick = () => setFlipping($("flipping").ariaPressed !== "true");
$("flip").onclick = flipByHand;
$("compare-in").onclick = () => view.zoom(1.6);
$("compare-out").onclick = () => view.zoom(1 / 1.6);
$("compare-fit").onclick = () => view.fit();

// Keep the stage on the picture and the box that the state names, and work its buttons.

import * as api from "./api.js";
import { clipped, wholeOf } from "./boxes.js";
import { $ } from "./dom.js";
import { selectedBox } from "./editor.js";
import { boxesInOrder } from "./review.js";
import { stage } from "./stage.js";
import { addressWith, AFRESH, go, onChange, state } from "./state.js";
import { labelOf, nameOf, say, toast } from "./messages.js";

const WAYS = ["previous", "next"];

let shown = null;
let placed;

const wantedId = () => state.edit ?? (state.review ? null : state.id);
const wantedBox = () => (state.edit ? selectedBox() : state.box);

export function showBox() {
  const box = wantedBox();
  const usable = stage.picture && box?.length === 4 && box.every(Number.isFinite);
  stage.setBox(usable ? clipped(box, stage.picture) : null);
  $("clear").disabled = !state.box;
}

/** Learn which pictures are on each side, among those that pass the filter. */
export async function refreshNeighbours() {
  const id = shown;
  // If the picture has left the collection, those that were beside it still lead on.
  const picture = id && (await api.picture(id, { filter: state.filter }).catch(() => null));
  if (picture && shown === id) showNeighbours(picture);
}

const turn = (id) => go(state.edit ? { edit: id } : { ...AFRESH, id });

/** In a review, they are the label's other pictures. */
function showNeighbours(picture) {
  const ids = state.review ? [...new Set(boxesInOrder().map(({ id }) => id))] : [];
  const at = ids.indexOf(picture.id);
  if (at >= 0) picture = { previous: ids[at - 1], next: ids[at + 1] };
  for (const way of WAYS) {
    Object.assign($(way), { value: picture[way] ?? "", disabled: !picture[way] });
  }
}

async function step(way) {
  const id = shown;
  await refreshNeighbours(); // an update may have landed a moment ago
  if (shown === id && $(way).value) turn($(way).value);
}

async function turnTo(page) {
  try {
    turn((await api.picture(shown, { page })).id);
  } catch (error) {
    toast(error.message);
    $("page").value = stage.picture.page;
  }
}

async function open(id) {
  shown = id;
  stage.show(null);
  $("title").replaceChildren();
  showNeighbours({});
  if (!id) return;
  try {
    const picture = await api.picture(id, { filter: state.filter });
    if (shown !== id) return;
    $("title").replaceChildren(nameOf(picture));
    document.title = `${labelOf(picture)} · lookalike`;
    showNeighbours(picture);
    $("pages").hidden = picture.pages === 1;
    Object.assign($("page"), { value: picture.page, max: picture.pages });
    $("page-count").textContent = picture.pages;
    const decoded = stage.show(picture);
    showBox();
    if (document.activeElement === document.body) $("stage").focus({ preventScroll: true });
    await decoded;
  } catch (error) {
    if (shown !== id || error.name === "AbortError") return;
    if (!stage.picture) {
      $("stage").classList.add("missing");
      $("pages").hidden = true;
    }
    const button = ["Back to the collection", () => $("home").click()];
    const title = "This picture cannot be opened";
    if (!state.box)
      say($("search-message"), { title, advice: error.message, button, failed: true });
  }
}

/** Open the picture again, if it failed to. */
export const reopen = () => $("stage").classList.contains("missing") && open(wantedId());

onChange(() => {
  if (wantedId() !== shown) open(wantedId());
  // News of the labels must not take a box from under the hand that is moving it.
  if (String(wantedBox()) !== placed && !stage.isDrawing) showBox();
  placed = String(wantedBox());
  $("home").href = addressWith({ ...AFRESH, id: null });
  $("brand").href = addressWith({ ...AFRESH, id: null, filter: "" });
});

for (const way of WAYS) $(way).onclick = () => step(way);
$("page").onchange = () => $("page").value && turnTo($("page").value);
$("zoom-in").onclick = () => stage.zoom(1.6);
$("zoom-out").onclick = () => stage.zoom(1 / 1.6);
$("zoom-fit").onclick = () => stage.fit();
$("whole").onclick = () => stage.picture && go({ box: wholeOf(stage.picture) });
$("clear").onclick = () => go(AFRESH);

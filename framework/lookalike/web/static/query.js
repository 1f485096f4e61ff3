// Keep the stage on the picture and the box that the state names, and work its buttons.

import * as api from "./api.js";
import { clipped, wholeOf } from "./boxes.js";
import { $ } from "./dom.js";
import { stage } from "./stage.js";
import { addressWith, AFRESH, go, onChange, state } from "./state.js";
import { labelOf, nameOf, say } from "./messages.js";

let shown = null;

function showBox() {
  const usable = stage.picture && state.box?.length === 4 && state.box.every(Number.isFinite);
  stage.setBox(usable ? clipped(state.box, stage.picture) : null);
  $("clear").disabled = !state.box;
}

async function open(id) {
  shown = id;
  stage.show(null);
  $("title").replaceChildren();
  $("previous").disabled = $("next").disabled = true;
  if (!id) return;
  $("home").href = addressWith({ ...AFRESH, id: null });
  try {
    const picture = await api.picture(id);
    if (shown !== id) return;
    $("title").replaceChildren(nameOf(picture));
    document.title = `${labelOf(picture)} · lookalike`;
    for (const way of ["previous", "next"]) {
      $(way).disabled = !picture[way];
      $(way).onclick = () => go({ ...AFRESH, id: picture[way] });
    }
    const decoded = stage.show(picture);
    showBox();
    if (document.activeElement === document.body) $("stage").focus({ preventScroll: true });
    await decoded;
  } catch (error) {
    if (shown !== id || error.name === "AbortError") return;
    if (!stage.picture) $("stage").classList.add("missing");
    const button = ["Back to the collection", () => $("home").click()];
    const title = "This picture cannot be opened";
    if (!state.box)
      say($("search-message"), { title, advice: error.message, button, failed: true });
  }
}

/** Open the picture again, if it failed to. */
export const reopen = () => $("stage").classList.contains("missing") && open(state.id);

onChange(() => {
  if (state.id !== shown) open(state.id);
  showBox();
});

$("zoom-in").onclick = () => stage.zoom(1.6);
$("zoom-out").onclick = () => stage.zoom(1 / 1.6);
$("zoom-fit").onclick = () => stage.fit();
$("whole").onclick = () => stage.picture && go({ box: wholeOf(stage.picture) });
$("clear").onclick = () => go(AFRESH);

// The labels: one's boxes, large enough to judge, and the export of all.

import * as api from "./api.js";
import { Crop } from "./crop.js";
import { $, element, icon } from "./dom.js";
import { editBox, isComplete } from "./editor.js";
import { save, savedMark } from "./labels.js";
import { download } from "./menus.js";
import { alsoLabelled, counted, labelOf, nameOf, say } from "./messages.js";
import { addressWith, AFRESH, go, marked, onChange, saved, state } from "./state.js";
import { inTurn } from "./tasks.js";

const BATCH = 60;
const NONE = { title: "Nothing is labelled yet", advice: "Search, and mark a match as right." };

let cards = new Map();
let most = BATCH;

function card(mark, crop) {
  crop.frame.ariaLabel = `Edit the boxes in ${labelOf(mark)}`;
  crop.frame.onclick = () => {
    editBox(mark);
    if (getComputedStyle($("picture")).position === "sticky") {
      crop.frame.scrollIntoView({ block: "nearest" });
    }
  };
  const remarks = [isComplete(mark) && "Complete", mark.also.length && alsoLabelled(mark)];
  const text = remarks.filter(Boolean).join(", ");
  if (text) crop.frame.append(element("span", { className: "remark" }, text));
  const name = element("span", { className: "name", title: labelOf(mark) }, nameOf(mark));
  const title = "Delete this box";
  const remove = element("button", { className: "quiet", title, ariaLabel: title }, icon("no"));
  remove.onclick = () => save(() => ({ remove: [savedMark(mark)] }));
  const className = mark.also.length ? "boxed shared" : "boxed";
  return element("li", { className }, crop.frame, name, remove);
}

/** The label's boxes, in an order that correcting one does not change. */
export const boxesInOrder = () =>
  marked(true).sort(
    (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) || a.page - b.page,
  );

function showCards() {
  const [marks, crops] = [boxesInOrder(), []];
  const made = (mark) => {
    crops.push(new Crop("button", mark, { box: mark.box, mask: mark.mask })); // never aslant
    return card(mark, crops.at(-1));
  };
  const entries = marks.slice(0, most).map((mark) => {
    const key = JSON.stringify([mark, isComplete(mark)]);
    return [key, cards.get(key) ?? made(mark)];
  });
  const isSame = !crops.length && entries.length === cards.size;
  cards = new Map(entries);
  if (!isSame) $("boxed").replaceChildren(...cards.values());
  entries.forEach(([, node], at) => node.classList.toggle("current", marks[at].id === state.edit));
  $("more-boxed").hidden = marks.length <= most;
  inTurn(crops, 3, {}, (crop) => crop.load().then(() => crop.sharpen()));
}

function tab({ name, boxes }) {
  const properties = { className: "button", href: addressWith({ name, edit: null }) };
  const link = element("a", properties, name, element("span", { className: "faint" }, boxes));
  link.ariaCurrent = String(name === state.name);
  return link;
}

onChange(() => {
  $("to-labels").href = addressWith({ review: true, edit: null, groups: "" });
  $("label-count").textContent = saved.labels.length || "";
  document.body.classList.toggle("reviewing", state.review);
  if (!state.review || saved.label !== state.name) return;
  const own = saved.labels.find(({ name }) => name === state.name);
  if (!own && saved.labels.length) {
    return queueMicrotask(() => go({ name: saved.labels[0].name }, { replace: true }));
  }
  $("tabs").replaceChildren(...saved.labels.map(tab));
  say($("review-message"), own ? {} : NONE);
  $("label-bar").hidden = $("export").hidden = !own;
  if (document.activeElement !== $("rename")) $("rename").value = state.name;
  const pictures = [...new Set(marked(true).map(api.keyOf))];
  const complete = pictures.filter((id) => isComplete({ id })).length;
  $("label-about").textContent =
    `${counted(own?.boxes ?? 0, "box", "boxes")} in ` +
    `${counted(pictures.length, "picture", "pictures")}, ${complete} complete`;
  $("find-more").disabled = !saved.query && !pictures.length;
  showCards();
});

$("more-boxed").onclick = () => {
  most += BATCH;
  showCards();
};
$("rename").onchange = ({ target: { value } }) => value.trim() && save(() => ({ rename: value }));
$("delete-label").onclick = () => save(() => ({ forget: true }));
$("find-more").onclick = async () => {
  // The query's picture may have gone, and then one of the boxes will do.
  const isThere = saved.query && (await api.picture(saved.query.id).catch(() => null));
  const { id, box } = isThere ? saved.query : (marked(true)[0] ?? saved.query);
  go({ ...AFRESH, id: isThere?.id ?? id, box, collect: true });
};
for (const button of $("export").querySelectorAll("button")) {
  button.onclick = () => download(() => api.exportedLabels(button.value, $("incomplete").checked));
}

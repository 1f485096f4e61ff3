// One match: the whole picture with its box, and why it matched.

import * as api from "./api.js";
import { closeComparison, setMode, showComparison } from "./compare.js";
import { Crop } from "./crop.js";
import { $, element } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { successor } from "./tasks.js";
import { actionsFor } from "./marks.js";
import { addressWith, AFRESH, onChange, saved, showDialog, state } from "./state.js";
import { counted, labelOf, nameOf, remarksOn, scoreOf } from "./messages.js";

const nextHit = successor();

let mode = ""; // how matches that are the same thing are compared, if they are

/** Resolves to the crop once its preview has come. */
async function showCrop(id, crop, signal) {
  $(id).replaceChildren(crop.frame);
  await crop.load(signal);
  crop.sharpen(signal);
  return crop;
}

function showFacts(hit, rank, count) {
  const [x, y, width, height] = hit.box;
  const facts = {
    Score: `${scoreOf(hit.score)}, ranked ${rank} of ${count}`,
    Confidence: hit.confidence == null ? "" : `${Math.round(100 * hit.confidence)}%`,
    File: labelOf(hit),
    Size: `${hit.width} × ${hit.height}`,
    Box: `${width} × ${height} at ${x}, ${y}`,
    Found: remarksOn(hit, "Alike"),
  };
  showTerms($("facts"), facts);
  showTerms($("fields"), hit.fields ?? {}, hit.links);
}

/** Only the server says what is a link. */
function showTerms(list, terms, links = {}) {
  const rows = Object.entries(terms).filter(([, text]) => text);
  const row = ([term, text]) => {
    const link = { href: links[term], target: "_blank", rel: "noreferrer" };
    const value = Object.hasOwn(links, term) ? element("a", link, text) : text;
    return [element("dt", {}, term), element("dd", { dir: "auto" }, value)];
  };
  list.replaceChildren(...rows.flatMap(row));
}

function showCopies({ duplicates = [], copies = [] }) {
  const [heading, tiles] = $("copies").children;
  const first = copies.length < duplicates.length ? `, of which the first ${copies.length}` : "";
  $("copies").hidden = !duplicates.length;
  heading.textContent = counted(duplicates.length, "duplicate", "duplicates") + first;
  tiles.replaceChildren(
    ...copies.map((copy) => {
      const image = element("img", { src: api.thumbnailUrl(copy), alt: "", loading: "lazy" });
      const frame = element("span", { className: "frame" }, image);
      const name = element("span", { className: "name" }, nameOf(copy));
      const link = { href: addressWith({ ...AFRESH, id: copy.id }), title: labelOf(copy) };
      return element("a", link, frame, name, `${copy.width} × ${copy.height}`);
    }),
  );
}

async function showWhy(search, hit, signal) {
  $("why-status").textContent = "Working it out…";
  const match = showCrop("why-hit", new Crop("div", hit, hit), signal);
  try {
    const picture = await api.picture(search.id);
    if (signal.aborted) return;
    const query = showCrop("why-query", new Crop("div", picture, search), signal);
    const why = await api.explain({ ...search, hits: [api.reference(hit)] }, signal);
    for (const crop of await Promise.all([query, match])) crop.frame.append(heatMap(why, crop));
    $("why-status").textContent = "";
  } catch (error) {
    if (!signal.aborted) $("why-status").textContent = error.message;
  }
}

function showView(search, hit) {
  const isComparable = !!search.id && hit.verified;
  const isCompared = isComparable && !!mode;
  $("modes").hidden = !isComparable;
  $("compare").hidden = !isCompared;
  $("detail-picture").hidden = isCompared;
  for (const button of $("modes").children) {
    button.ariaPressed = String(button.value === mode);
    button.onclick = () => {
      mode = button.value;
      showView(search, hit);
    };
  }
  if (isCompared) showComparison(search, hit);
  setMode(isCompared ? mode : "");
}

/** Show one of `search.hits`, in a mode or else as the last was shown. */
export function openDetail(search, hit, wantedMode = mode) {
  mode = wantedMode;
  const [signal, at] = [nextHit(), search.hits.indexOf(hit)];
  if (!$("detail").open) showDialog($("detail"));
  $("detail-name").replaceChildren(nameOf(hit));
  showCrop("detail-picture", new Crop("div", hit, hit, { whole: true }), signal);
  showView(search, hit);
  showFacts(hit, search.hits.filter(({ score }) => score > hit.score).length + 1, search.hits.length);
  showCopies(hit);
  $("why").hidden = !search.id; // words have no template
  if (search.id) showWhy(search, hit, signal);
  $("detail-actions").replaceChildren(...actionsFor(hit, true));
  for (const [way, other] of [
    ["previous", search.hits[at - 1]],
    ["next", search.hits[at + 1]],
  ]) {
    const button = $(`detail-${way}`);
    if (!other && document.activeElement === button) $("detail-close").focus();
    Object.assign(button, { disabled: !other, onclick: () => openDetail(search, other) });
  }
}

$("detail").addEventListener("keydown", ({ key, altKey }) => {
  const way = { ArrowLeft: "previous", ArrowRight: "next" }[key];
  if (way && !altKey) $(`detail-${way}`).click();
});
$("detail").addEventListener("click", ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = $("detail").getBoundingClientRect();
  if (target === $("detail") && (x < left || x > right || y < top || y > bottom)) target.close();
});
$("detail").addEventListener("close", () => {
  if ($("detail").open) return;
  nextHit();
  closeComparison();
});
$("detail-close").onclick = () => $("detail").close();

let before;
onChange(() => {
  // The match belongs to one search. Unless boxes are being collected, a mark makes another.
  const now = JSON.stringify([state.id, state.text, state.box, state.collect || saved.marks.length]);
  if (now !== before) $("detail").close();
  before = now;
});

// The matches as cards, with the slider that hides the weaker ones.

import { choices, reference } from "./api.js";
import { Crop } from "./crop.js";
import { openDetail } from "./detail.js";
import { $, element } from "./dom.js";
import { isComplete } from "./editor.js";
import { inTurn, painted, pause } from "./tasks.js";
import { actionsFor, verdictOn } from "./marks.js";
import { go, marked, settle, state } from "./state.js";
import { counted, inPageTerms, labelOf, nameOf, remarksOn, say, scoreOf } from "./messages.js";

const AT_ONCE = 5;
const LONGEST_ROW = 12;
const BRIEFLY = 40; // milliseconds to wait for the first row's pictures
const REST = 500; // milliseconds for which matches must stay before originals are decoded

let found = { request: null, hits: [], cards: [] };

const inOrder = (a, b) => !!a.weak - !!b.weak || b.verified - a.verified || b.score - a.score;
const passes = (hit) => !(hit.score < (state.lowest ?? -Infinity));

/** The search that is on the screen, and those of its hits that are. */
export const shown = () => ({ ...found.request, hits: found.hits.filter(passes) });

/** What a download holds. The list on the screen may be older than the newest marks. */
export function chosen() {
  const { id, text, box } = state.collect ? state : shown();
  const hits = state.collect
    ? marked(true).sort(inOrder)
    : shown().hits.filter((hit) => verdictOn(hit) !== "wrong");
  return { id, text, box, hits: hits.map(reference) };
}

/** Cards in a row. It is kept up to date, since asking would delay a search for a layout. */
export let rowLength = 1;
new ResizeObserver(() => {
  const columns = getComputedStyle($("hits")).gridTemplateColumns.split(" ").length;
  rowLength = Math.min(columns, LONGEST_ROW);
}).observe($("hits"));

function card(hit, crop) {
  crop.frame.ariaLabel = `Show the whole of ${labelOf(hit)} (${remarksOn(hit, "Alike")})`;
  crop.frame.onclick = () => openDetail(shown(), hit);
  if (remarksOn(hit)) crop.frame.append(element("span", { className: "remark" }, remarksOn(hit)));
  const name = element("span", { className: "name", title: labelOf(hit) }, nameOf(hit));
  const score = element("span", { className: "score", title: "Score" }, scoreOf(hit.score));
  const actions = element("div", { className: "actions" }, ...actionsFor(hit));
  const className = hit.weak ? "hit weak" : hit.verified ? "hit same" : "hit";
  return element("li", { className }, crop.frame, name, score, actions);
}

/** Put the cards made so far over the old ones, and keep the keyboard's place among them. */
function putCards() {
  const { cards, hits } = found;
  const buttons = () => [...$("hits").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const old = [...$("hits").querySelectorAll(".hit")];
  cards.forEach((node, at) => {
    if (!old[at]) $("hits").append(node);
    else if (old[at] !== node) old[at].replaceWith(node);
  });
  for (const node of old.slice(hits.length)) node.remove();
  buttons()[focused]?.focus({ preventScroll: true });
  applyLowest();
}

/** The hits in the best pictures, less those that are marked wrong or have been collected. */
function wanted(hits) {
  const isNew = (hit) => !verdictOn(hit) && !(marked(true).length && isComplete(hit));
  const left = hits.filter((hit) => (state.collect ? isNew(hit) : verdictOn(hit) !== "wrong"));
  const best = new Set([...new Set(left.map((hit) => hit.id))].slice(0, state.top));
  return left.filter((hit) => best.has(hit.id)).sort(inOrder);
}

/** The first row has the machine to itself, and comes in one frame with its pictures. */
export async function show(request, answer, signal, scroll) {
  const hits = wanted(answer.hits);
  const cropOf = (hit) => new Crop("button", hit, hit);
  const columns = rowLength;
  const first = hits.slice(0, columns).map(cropOf);
  const sent = (crop) => answer.previews[crop.picture.id];
  const loaded = inTurn(first, AT_ONCE, signal, (crop) => crop.load(signal, sent(crop)));
  const cards = first.map((crop, at) => card(hits[at], crop));
  if (!first.every(sent)) await Promise.race([loaded, pause(BRIEFLY)]);
  if (signal.aborted) return;

  const full = new Set(answer.hits.map((hit) => hit.id)).size >= request.top;
  found = { request, hits, cards, more: full && request.top < choices.limits.top };
  $("hits").classList.remove("old");
  $("notes").replaceChildren(
    ...answer.notes.map((note) => element("p", { className: "note" }, inPageTerms(note))),
  );
  putCards();
  if (scroll === 0) scrollTo(0, 0);
  await painted();
  settle();
  if (found.hits !== hits) return;

  const rest = hits.slice(columns).map(cropOf);
  cards.push(...rest.map((crop, at) => card(hits[columns + at], crop)));
  putCards();
  if (scroll) scrollTo(0, scroll);
  loaded.then(async () => {
    await inTurn(rest, AT_ONCE, signal, (crop) => crop.load(signal));
    await pause(REST);
    await inTurn([...first, ...rest], 1, signal, (crop) => crop.sharpen(signal));
  });
}

export function showMessage(message) {
  found = { request: null, hits: [], cards: [] };
  $("hits").replaceChildren($("weaker"));
  $("notes").replaceChildren();
  $("count").textContent = "Matches";
  $("threshold").hidden = $("more").hidden = true;
  $("download").hidden = !chosen().hits.length;
  say($("search-message"), message);
}

/** Remove the matches at once if the next search is from another picture. */
export function retire(request) {
  if (request.id !== found.request?.id || request.text !== found.request.text) showMessage({});
}

export const fade = () => $("hits").classList.add("old");

export function applyLowest() {
  const { request, hits, cards, more } = found;
  $("download").hidden = !chosen().hits.length;
  if (!request) return;
  cards.forEach((node, at) => (node.hidden = !passes(hits[at])));
  const count = hits.filter(passes).length;
  const likely = hits.filter((hit) => !hit.weak);
  const [all, passing] = [counted(likely.length, "match", "matches"), likely.filter(passes).length];
  const some = passing < likely.length ? `${passing} of ${all}` : all;
  $("count").textContent = hits.length && !likely.length ? "No likely match" : some;
  $("accept-same").hidden = !hits.some((hit) => hit.verified);
  $("threshold").hidden = !hits.length;
  $("more").hidden = !more || count < hits.length;
  say($("search-message"), count ? {} : nothing(hits.length));
  if (!hits.length) return;
  const scores = hits.map((hit) => hit.score).sort((a, b) => a - b);
  const [min, max] = [scores[0], scores.at(-1)];
  const value = state.lowest ?? min;
  Object.assign($("lowest"), { min, max, value });
  $("lowest-value").textContent = scoreOf(value);
}

function nothing(hidden) {
  if (!hidden) {
    return { title: "Nothing matches", advice: "Try another box or other words, or forget some of the marks." };
  }
  return {
    title: `No match scores ${scoreOf(state.lowest)} or more`,
    advice: "Move the slider to the left, or draw another box.",
    button: ["Show them all", () => go({ lowest: null })],
  };
}

$("lowest").oninput = () => {
  const { min, value } = $("lowest");
  // Scores have seven digits, and the slider's own rounding must not hide the best of them.
  const lowest = Number(Number(value).toPrecision(7));
  state.lowest = lowest > Number(min) ? lowest : null;
  applyLowest();
};
$("lowest").onchange = () => go({}, { replace: true });
$("more").onclick = () => go({ top: Math.min(2 * state.top, choices.limits.top) });

// The matches as cards, with the slider that hides the weaker ones.

import { choices } from "./api.js";
import { Crop } from "./crop.js";
import { openDetail } from "./detail.js";
import { $, element } from "./dom.js";
import { inTurn, painted, pause } from "./loading.js";
import { actionsFor, verdictOn } from "./marks.js";
import { go, state } from "./state.js";
import { counted, labelOf, nameOf, remarksOn, say, scoreOf } from "./words.js";

const AT_ONCE = 5;
const REST = 500; // milliseconds for which matches must stay before originals are decoded

let found = { ask: null, hits: [], cards: [] };

const passes = (hit) => !(hit.score < (state.lowest ?? -Infinity));

/** The search that is on the screen, and those of its hits that are. */
export const shown = () => ({ ...found.ask, hits: found.hits.filter(passes) });

function card(hit) {
  const crop = new Crop("button", hit, hit.box);
  crop.frame.ariaLabel = `Show the whole of ${labelOf(hit)}`;
  crop.frame.onclick = () => openDetail(shown(), hit);
  if (remarksOn(hit)) crop.frame.append(element("span", { className: "remark" }, remarksOn(hit)));
  const name = element("span", { className: "name", title: labelOf(hit) }, nameOf(hit));
  const score = element("span", { className: "score", title: "Score" }, scoreOf(hit.score));
  const actions = element("div", { className: "actions" }, ...actionsFor(hit));
  const node = element("li", { className: "hit", hidden: !passes(hit) }, crop.frame, name, score, actions);
  return { node, crop };
}

export async function show(ask, { hits, notes }, signal) {
  const full = new Set(hits.map((hit) => hit.id)).size >= ask.top;
  const focused = [...$("hits").querySelectorAll("button")].indexOf(document.activeElement);
  hits = hits.filter((hit) => verdictOn(hit) !== "wrong");
  const cards = hits.map(card);
  found = { ask, hits, cards, more: full && ask.top < choices.limits.top };
  $("hits").classList.remove("old");
  $("hits").replaceChildren(...cards.map(({ node }) => node));
  $("notes").replaceChildren(...notes.map((note) => element("p", { className: "note" }, note)));
  applyLowest();
  $("hits").querySelectorAll("button")[focused]?.focus({ preventScroll: true });

  // The first row has the machine to itself until it is on the screen.
  const crops = cards.map(({ crop }) => crop);
  await inTurn(crops.slice(0, AT_ONCE), AT_ONCE, signal, (crop) => crop.load(signal));
  await painted();
  await inTurn(crops.slice(AT_ONCE), AT_ONCE - 1, signal, (crop) => crop.load(signal));
  await pause(REST);
  await inTurn(crops, 1, signal, (crop) => crop.sharpen(signal));
}

export function showMessage(message) {
  found = { ask: null, hits: [], cards: [] };
  $("hits").replaceChildren();
  $("notes").replaceChildren();
  $("count").textContent = "Matches";
  $("threshold").hidden = $("download").hidden = $("more").hidden = true;
  say($("search-message"), message);
}

/** Remove the matches at once if the next search is from another picture. */
export function retire(ask) {
  if (ask.id !== found.ask?.id) showMessage({});
}

export const fade = () => $("hits").classList.add("old");

export function applyLowest() {
  const { ask, hits, cards, more } = found;
  if (!ask) return;
  hits.forEach((hit, at) => (cards[at].node.hidden = !passes(hit)));
  const count = hits.filter(passes).length;
  const all = counted(hits.length, "match", "matches");
  $("count").textContent = count < hits.length ? `${count} of ${all}` : all;
  $("threshold").hidden = !hits.length;
  $("download").hidden = !count;
  $("more").hidden = !more || count < hits.length;
  say($("search-message"), count ? {} : nothing(hits.length));
  if (!hits.length) return;
  const [weakest, best] = [hits.at(-1).score, hits[0].score];
  const value = state.lowest ?? weakest;
  const [min, max] = [Math.min(weakest, value), Math.max(best, value)];
  Object.assign($("lowest"), { min, max, value });
  $("lowest-value").textContent = scoreOf(value);
}

function nothing(hidden) {
  if (!hidden) {
    return { title: "Nothing matches", advice: "Try another box, or forget some of the marks." };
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
  state.lowest = lowest > Number(min) || lowest < found.hits.at(-1).score ? lowest : null;
  applyLowest();
};
$("lowest").onchange = () => go({}, { replace: true });
$("more").onclick = () => go({ top: Math.min(2 * state.top, choices.limits.top) });

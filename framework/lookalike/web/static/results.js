// The matches as cards, with the slider that hides the weaker ones.

import { choices, reference } from "./api.js";
import { card, isOwn } from "./cards.js";
import { $, element } from "./dom.js";
import { isComplete } from "./editor.js";
import { inTurn, painted, pause } from "./tasks.js";
import { isSameMatch, verdictOn } from "./marks.js";
import { go, marked, settle, state } from "./state.js";
import { counted, inPageTerms, say, scoreOf } from "./messages.js";

const AT_ONCE = 5;
const LONGEST_ROW = 12;
const BRIEFLY = 40; // milliseconds to wait for the first row's pictures
const REST = 500; // milliseconds for which matches must stay before originals are decoded
const NOTHING = { request: null, hits: [], listed: [], cards: [] };

// `hits` are as on the screen, and `listed` as ranked. They differ while early cards hold still.
let found = NOTHING;
const listeners = [];

/** A listener is given the cards whenever a list is complete. */
export const onCards = (listener) => listeners.push(listener);

const byScore = (a, b) => b.score - a.score;
const sameFirst = (a, b) => b.verified - a.verified;
const passes = (hit) => !(hit.score < (state.lowest ?? -Infinity));

/** The search that is on the screen, and those of its hits that are. */
export const shown = () => ({ ...found.request, hits: found.hits.filter(passes) });
export const isEarly = () => !!found.answer?.isEarly;

/** The matches that can be downloaded. The list on the screen may be older than the marks. */
export function downloadable() {
  if (state.collect) return { sure: marked(true).sort(byScore).sort(sameFirst), weak: [] };
  const hits = found.listed.filter((hit) => passes(hit) && verdictOn(hit) !== "wrong");
  const isWeak = (hit) => hit.weak && !verdictOn(hit);
  return { sure: hits.filter((hit) => !isWeak(hit)), weak: hits.filter(isWeak) };
}

/** What a download holds. */
export function chosen(withWeak) {
  const [{ id, text, box }, { sure, weak }] = [state.collect ? state : shown(), downloadable()];
  const search = state.collect ? null : found.answer?.search;
  return { id, text, box, search, hits: [...sure, ...(withWeak ? weak : [])].map(reference) };
}

/** Cards in a row. It is kept up to date, since asking would delay a search for a layout. */
export let rowLength = 1;
new ResizeObserver(() => {
  const columns = getComputedStyle($("hits")).gridTemplateColumns.split(" ").length;
  rowLength = Math.min(columns, LONGEST_ROW);
}).observe($("hits"));

/** Put the cards made so far over the old ones, and keep the keyboard's place among them. */
function putCards() {
  const { cards, hits } = found;
  const buttons = () => [...$("hits").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const [old, own] = [[...$("hits").querySelectorAll(".hit")], new Set(cards)];
  const all = new Set([...cards, ...old.slice(cards.length, hits.length)]);
  for (const node of old) if (!all.has(node)) node.remove();
  let before = $("weaker");
  for (const node of own) {
    if (before.nextSibling !== node) before.after(node);
    before = node;
  }
  buttons()[focused]?.focus({ preventScroll: true });
  applyLowest();
}

/** The hits in the best pictures, less those that are marked wrong or have been collected. */
function wanted(request, hits) {
  const isNew = (hit) => !verdictOn(hit) && !(marked(true).length && isComplete(hit));
  const left = hits.filter((hit) => (state.collect ? isNew(hit) : verdictOn(hit) !== "wrong"));
  const weakLast = (a, b) => !!a.weak - !!b.weak;
  const ranked = left.toSorted(byScore).sort(weakLast);
  const best = new Set([...new Set(ranked.map((hit) => hit.id))].slice(0, state.top));
  const kept = left.filter((hit) => best.has(hit.id));
  return (request.sort ? kept : kept.sort(sameFirst)).sort(weakLast);
}

/** Whether the user may be about to act on a card. A finger gives no warning. */
const isInUse = () =>
  $("hits").matches(":hover, :focus-within") ||
  $("detail").open ||
  scrollY > 0 ||
  matchMedia("(hover: none)").matches;

/** Show the matchers' hits while the scan goes on, if they say more than the box itself does. */
export async function showEarly(request, answer, signal, scroll) {
  const isNews = wanted(request, answer.hits).some((hit) => !isOwn(hit, request));
  if (isNews) await show(request, { ...answer, isEarly: true }, signal, scroll);
  return isNews;
}

/** The first row has the machine to itself, and comes in one frame with its pictures. */
export async function show(request, answer, signal, scroll) {
  const before = request === found.request ? found : NOTHING;
  const held = before.answer?.isEarly && isInUse() ? before.hits : [];
  const listed = before.answer === answer ? before.listed : wanted(request, answer.hits);
  const known = new Map(before.cards.map((node) => [JSON.stringify(node.hit), node]));
  const cardOf = (hit) => known.get(JSON.stringify(hit)) ?? card(hit, request, shown);
  const hits = [...held, ...listed.filter((hit) => !held.some((old) => isSameMatch(old, hit)))];
  const cards = hits.slice(0, before.request ? hits.length : rowLength).map(cardOf);
  const first = cards.filter((node) => !node.isConnected).map(({ crop }) => crop);
  const sent = (crop) => answer.previews[crop.picture.id];
  const loaded = inTurn(first, AT_ONCE, signal, (crop) => crop.load(signal, sent(crop)));
  if (!held.length && !first.every(sent)) await Promise.race([loaded, pause(BRIEFLY)]);
  if (signal.aborted) return;

  // Late cards join no section that lies above an early one.
  const isLate = (at) => at >= held.length && held.some((hit) => !hit.verified);
  const isCopy = (hit, at) => hit.verified && !isOwn(hit, request) && !isLate(at);
  cards.forEach((node, at) => node.classList.toggle("late", isLate(at)));
  cards.forEach((node, at) => (hits[at] = node.hit));
  const files = answer.hits.flatMap((hit) => [hit.id, ...(hit.duplicates ?? [])]);
  const full = new Set(files).size >= request.top;
  const more = full && request.top < choices.limits.top && !answer.isEarly;
  found = { request, answer, signal, hits, listed, cards, more, isHeld: held.length > 0 };
  $("hits").className = !request.sort && hits.some(isCopy) ? "sectioned" : "";
  const isInOrder = hits.every((hit, at) => listed[at] && isSameMatch(hit, listed[at]));
  $("unordered").hidden = isInOrder && !(held.length && answer.notes.length);
  const notes = held.length || answer.isEarly ? [] : answer.notes;
  $("notes").replaceChildren(
    ...notes.map((note) => element("p", { className: "note" }, inPageTerms(note))),
  );
  putCards();
  if (scroll === 0) scrollTo(0, 0);
  await painted();
  settle();
  if (found.hits !== hits) return;

  const rest = hits.slice(cards.length).map(cardOf);
  cards.push(...rest);
  putCards();
  if (scroll) scrollTo(0, scroll);
  for (const listener of listeners) listener(cards);
  loaded.then(async () => {
    await inTurn(rest, AT_ONCE, signal, ({ crop }) => crop.load(signal));
    await pause(REST);
    const crops = [...first, ...rest.map(({ crop }) => crop)];
    await inTurn(crops, 1, signal, (crop) => crop.sharpen(signal));
  });
}

const putInOrder = () => found.isHeld && show(found.request, found.answer, found.signal);

export function showMessage(message) {
  found = NOTHING;
  for (const listener of listeners) listener([]);
  $("hits").replaceChildren($("weaker"));
  $("notes").replaceChildren();
  $("count").textContent = "Matches";
  $("threshold").hidden = $("more").hidden = $("unordered").hidden = true;
  $("download").hidden = !chosen(true).hits.length;
  say($("search-message"), message);
}

/** Remove the matches at once if the next search is from another picture. */
export function retire(request) {
  if (request.id !== found.request?.id || request.text !== found.request.text) showMessage({});
}

/** Dim the matches, unless they are the first of this search. */
export const fade = (request) => $("hits").classList.toggle("old", request !== found.request);

export function applyLowest() {
  const { request, hits, cards, more } = found;
  $("download").hidden = !chosen(true).hits.length || (isEarly() && !state.collect);
  if (!request) return;
  cards.forEach((node, at) => (node.hidden = !passes(hits[at])));
  const count = hits.filter(passes).length;
  const likely = hits.filter((hit) => !hit.weak);
  const [all, passing] = [counted(likely.length, "match", "matches"), likely.filter(passes).length];
  const some = passing < likely.length ? `${passing} of ${all}` : all;
  $("count").textContent = hits.length && !likely.length ? "No likely match" : some;
  if (isEarly()) $("count").append(" so far");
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
$("put-in-order").onclick = putInOrder;
$("hits").onpointerleave = () => requestAnimationFrame(() => isInUse() || putInOrder());
$("more").onclick = () => go({ top: Math.min(2 * state.top, choices.limits.top) });

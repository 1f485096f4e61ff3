// Run the search that the state asks for. A newer one hangs up on the older, which stops it.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { allSaved } from "./labels.js";
import { showProgress } from "./messages.js";
import { pause, successor } from "./tasks.js";
import { reopen } from "./query.js";
import * as results from "./results.js";
import { onChange, saved, searchRequest, state, withBox } from "./state.js";

const PATIENCE = 300; // milliseconds; a quick search needs no sign of work, nor its flicker
const AT_REST = 40;
const INVITATION = {
  title: "Draw a box round the thing to find",
  advice: "Drag across the picture, close round its edges. Matches appear as soon as you let go.",
};

const subjectOf = ({ id, text, box }) => `${id} ${text} ${box}`;

const nextSearch = successor();
let current = {};
let subject; // the picture and box of the last search
let early = null;
let resting;

// A box that is snapped in the background must not move the matches.
const lessonOf = ({ id, box, origin, by_hand, right }) => [id, (!by_hand && origin) || box, right];

const wanted = () => ({
  asked: JSON.stringify([state.top, searchRequest({ name: "" })]),
  taught: JSON.stringify(saved.marks.map(lessonOf)),
  collect: state.collect,
});

/** Whether the matchers' hits are worth a search of their own, to be shown before the scan's. */
function isSlowAndNew(request) {
  const { pictures, matchers, limits } = api.choices;
  const isSlow = pictures * (request.angles?.length ?? 1) >= limits.quick_scan;
  const isUsual = request.id && !request.using && !request.sort;
  return isSlow && isUsual && matchers.length > 0 && subjectOf(request) !== subject;
}

/** Send a search. Its `hangUp` stops it. */
function send(request) {
  const [ticket, controller] = [Math.random().toString(36).slice(2), new AbortController()];
  const ask = (more) =>
    api.search({ ...request, ...more }, ticket, results.rowLength, controller.signal);
  const quick = isSlowAndNew(request) ? ask({ quick: true }).catch(() => null) : null;
  const answer = quick ? quick.then(() => ask()) : ask();
  answer.catch(() => {}); // nobody may ever wait for it
  return { key: JSON.stringify(request), ticket, quick, answer, hangUp: () => controller.abort() };
}

/** A hand comes to rest before it lets go, so the search of a box that rests is begun early. */
export function anticipate(box) {
  clearTimeout(resting);
  early?.hangUp();
  early = null;
  if (box) resting = setTimeout(() => (early = send(searchRequest(withBox(box)))), AT_REST);
}

function sendUnlessSent(request) {
  const sent = early?.key === JSON.stringify(request) ? early : null;
  if (sent) early = null;
  anticipate(null);
  return sent ?? send(request);
}

function begin() {
  $("working").hidden = $("stale").hidden = $("unordered").hidden = true;
  $("results").ariaBusy = "false";
  return nextSearch();
}

async function watch(request, ticket, isRunning) {
  let report = {};
  for (await pause(PATIENCE); isRunning(); await pause(PATIENCE)) {
    if (!isRunning()) return;
    results.fade(request);
    $("working").hidden = false;
    showProgress($("working"), report);
    report = await api.progress(ticket).catch(() => ({}));
  }
}

/** `scroll` is where the page is to be once the matches are there, if it is to move. */
async function run(scroll) {
  const signal = begin();
  current = wanted();
  if (!state.text && !(state.id && state.box)) return results.showMessage(INVITATION);
  const request = searchRequest();
  const { ticket, quick, answer, hangUp } = sendUnlessSent(request);
  signal.addEventListener("abort", hangUp);
  let running = true;
  results.retire(request);
  $("results").ariaBusy = "true";
  watch(request, ticket, () => running && !signal.aborted);
  try {
    const first = quick && !scroll && (await quick);
    if (first && (await results.showEarly(request, first, signal, scroll))) {
      [subject, scroll] = [subjectOf(request), undefined];
    }
    const outcome = await answer;
    subject = subjectOf(request);
    running = false;
    await results.show(request, outcome, signal, scroll); // until no old card is left
    if (signal.aborted) return;
  } catch (error) {
    if (signal.aborted) return;
    const [title, button] = ["That search did not work", ["Try again", retry]];
    results.showMessage({ title, advice: error.message, button, failed: true });
  }
  running = false;
  $("working").hidden = true;
  $("results").ariaBusy = "false";
}

/** Open the picture again if it failed to, and search again. */
export function retry() {
  reopen();
  run();
}

/** Searching again unasked would move the matches under the user's hand. */
export function offerAgain(reason) {
  $("stale").firstElementChild.textContent = reason;
  $("stale").hidden = !state.box && !state.text;
}

onChange((scrolled) => {
  if (state.review) current = {};
  if (state.review || saved.label !== state.name) return;
  // While boxes are being collected or edited, marks wait for the next round.
  const { asked, taught } = wanted();
  const holdsStill = state.collect || state.edit || (taught === current.taught && !current.collect);
  current.collect ||= state.collect;
  if (asked === current.asked && holdsStill) return results.applyLowest();
  run(scrolled ?? (subjectOf(state) === subject ? undefined : 0));
});

$("again").onclick = () => run();
$("next-round").onclick = () => allSaved().then(() => run(0));
$("stop").onclick = () => {
  begin();
  if (results.isEarly()) return offerAgain("Stopped, so there may be more matches.");
  const advice = "Draw another box, or let this one run to the end.";
  results.showMessage({ title: "Stopped", advice, button: ["Search again", retry] });
};

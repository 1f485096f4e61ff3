// What the user has asked for. It lives in the address, so reload and the back button keep it.

import { choices, isSamePicture } from "./api.js";
import { overlap } from "./boxes.js";
import { addSpareStep, leaveStep, onTravel, writeStep } from "./history.js";

const numbers = (text) => text.split(",").map(Number);
const plain = (empty, read = String) => ({ empty, read });
const truth = (text) => text === "true";

const turnsOf = (step) => Array.from({ length: 360 / step }, (_, at) => at * step);
const ANGLES = { true: turnsOf(90), all: turnsOf(10) };

const FIELDS = {
  filter: plain(""),
  id: plain(null),
  text: plain(null),
  box: plain(null, numbers),
  edit: plain(null),
  review: plain(false, truth),
  groups: plain(""),
  collect: plain(false, truth),
  snap: plain(true, truth),
  name: plain(""),
  model: plain(choices.defaults.model),
  searcher: plain(choices.defaults.searcher),
  using: plain(""),
  include: plain(""),
  where: plain(""),
  sort: plain(""),
  top: plain(choices.defaults.top, Number),
  per_image: plain("weak"),
  mirror: plain(choices.defaults.mirror, truth),
  fold: plain(true, truth),
  turned: plain("false"),
  min_score: plain(null, Number),
  lowest: plain(null, Number),
};

/** The changes that drop all that belongs to one query, and keep the options and the label. */
export const AFRESH = Object.fromEntries(
  "text box edit review groups top lowest".split(" ").map((key) => [key, FIELDS[key].empty]),
);

export const state = {};
const listeners = [];

/** What the server has saved, as `/api/labels` gives it. */
export const saved = { label: null, labels: [], marks: [], complete: [], picture: null };

export const marked = (right) => saved.marks.filter((mark) => mark.right === right);

/** Marks that only steer a search are not snapped, so nobody else pays for the network. */
export const isSnapping = () => choices.snap && state.snap && (state.collect || !!state.edit);

/** The changes for a search for something else. It leaves a label that was not picked for it. */
export const unlabelled = () =>
  saved.marks.length && saved.picked !== state.name ? { name: "", collect: false } : {};

/** The changes for a new box. One that is clear of the old and of the label's own is unlabelled. */
export function withBox(box) {
  const covers = (other, least) =>
    other?.box && isSamePicture(other, state) && overlap(other.box, box) > least;
  const own = [saved.query, ...marked(true)];
  if (covers(state, 0) || own.some((each) => covers(each, choices.limits.same_match / 2))) {
    return { box };
  }
  return { ...(state.box && AFRESH), ...unlabelled(), box };
}

/** A listener is told how far the page was scrolled, if the user has gone back or forward. */
export const onChange = (listener) => listeners.push(listener);

export function announce(scrolled) {
  for (const listener of listeners) listener(scrolled);
}

export function addressWith(changes) {
  const params = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...state, ...changes })) {
    if (value !== FIELDS[key].empty) params.append(key, value);
  }
  return `#${String(params).replaceAll("%2C", ",")}`;
}

let unwritten = null;

/** Write the step that `go` put off, if there is one. */
export function settle() {
  if (unwritten === null) return;
  clearTimeout(unwritten);
  unwritten = null;
  writeStep(addressWith({}));
}

/**
 * Change the state, as a step that the back button undoes unless it `replace`s the last.
 * Writing a step costs a browser a good part of a search's time, so it can be left for `later`.
 */
export function go(changes, { replace = false, later = false } = {}) {
  settle();
  leaveStep();
  Object.assign(state, changes);
  announce();
  if (later) unwritten = setTimeout(settle, 250);
  else writeStep(addressWith({}), replace);
}

/** Show a dialog, which the back button closes. */
export function showDialog(dialog) {
  settle();
  addSpareStep();
  dialog.showModal();
}

export function readAddress(scrolled = 0) {
  const params = new URLSearchParams(location.hash.slice(1));
  for (const [key, { empty, read }] of Object.entries(FIELDS)) {
    state[key] = params.has(key) ? read(params.get(key)) : empty;
  }
  announce(scrolled);
}

/** The address has one on each line. */
export const conditions = ({ where } = state) => (where ? where.split("\n") : []);

/** The search that the state stands for, as the API takes it. */
export function searchRequest(changes) {
  const now = { ...state, ...changes };
  const { id, text, box, model, searcher, mirror } = now;
  // Others take the places of those that marks hide.
  const hidden = now.collect ? saved.marks.length + saved.complete.length : marked(false).length;
  const top = Math.min(now.top + (now.name ? hidden : 0), choices.limits.top);
  const isLikely = !Number(now.per_image);
  const options = {
    per_image: isLikely ? "all" : Number(now.per_image),
    weak: now.per_image === "weak",
    min_score: isLikely ? now.min_score : null,
    angles: ANGLES[now.turned],
    fold_duplicates: now.fold,
    using: now.using || null,
    include: now.include || null,
    where: conditions(now),
    sort: now.sort || null,
  };
  return { id, text, box, label: now.name || null, model, searcher, top, mirror, ...options };
}

onTravel(readAddress);

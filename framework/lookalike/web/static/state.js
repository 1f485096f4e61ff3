// What the user has asked for. It lives in the address, so reload and the back button keep it.

import { choices } from "./api.js";
import { overlap } from "./boxes.js";
import { addSpareStep, leaveStep, onTravel, writeStep } from "./history.js";

const numbers = (text) => text.split(",").map(Number);
const plain = (empty, read = String) => ({
  empty,
  read: ([text]) => read(text),
  write: (value) => [value],
});
const marks = {
  empty: [],
  read: (texts) =>
    texts.map((text) => {
      const [, x, y, width, height, mirrored, angle, score, verified, ...pose] = numbers(text);
      const [id, box] = [text.split(",")[0], [x, y, width, height]];
      const corners = pose.length ? [0, 2, 4, 6].map((at) => pose.slice(at, at + 2)) : undefined;
      return { id, box, mirrored: !!mirrored, angle, score, verified: !!verified, corners };
    }),
  write: (list) =>
    list.map(({ id, box, mirrored, angle, score, verified, corners = [] }) =>
      [id, box, +mirrored, angle, score, +verified, ...corners].flat(),
    ),
};
const truth = (text) => text === "true";

const turnsOf = (step) => Array.from({ length: 360 / step }, (_, at) => at * step);
const ANGLES = { true: turnsOf(90), all: turnsOf(10) };

const FIELDS = {
  filter: plain(""),
  id: plain(null),
  text: plain(null),
  box: plain(null, numbers),
  right: marks,
  wrong: marks,
  collect: plain(false, truth),
  name: plain(""),
  model: plain(choices.defaults.model),
  searcher: plain(choices.defaults.searcher),
  using: plain(""),
  top: plain(choices.defaults.top, Number),
  per_image: plain("1"),
  mirror: plain(choices.defaults.mirror, truth),
  turned: plain("false"),
  min_score: plain(null, Number),
  lowest: plain(null, Number),
};

/** The changes that drop all that belongs to one query, and keep the options. */
export const AFRESH = Object.fromEntries(
  "text box right wrong collect name top lowest".split(" ").map((key) => [key, FIELDS[key].empty]),
);

export const state = {};
const listeners = [];

/** The changes for a new box. One that is clear of the old is round something else. */
export const withBox = (box) =>
  state.box && !overlap(state.box, box) && !state.collect ? { ...AFRESH, box } : { box };

/** A listener is told how far the page was scrolled, if the user has gone back or forward. */
export const onChange = (listener) => listeners.push(listener);

export function addressWith(changes) {
  const params = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...state, ...changes })) {
    if (value === FIELDS[key].empty) continue;
    for (const text of FIELDS[key].write(value)) params.append(key, text);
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
  for (const listener of listeners) listener();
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
    state[key] = params.has(key) ? read(params.getAll(key)) : empty;
  }
  for (const listener of listeners) listener(scrolled);
}

/** The search that the state stands for, as the API takes it. */
export function searchRequest(changes) {
  const now = { ...state, ...changes };
  const { id, text, box, model, searcher, mirror } = now;
  const [right, wrong] = [now.right, now.wrong].map((all) => all.slice(-choices.limits.marks / 2));
  // Others take the places of those that marks hide.
  const hidden = now.wrong.length + (now.collect ? now.right.length : 0);
  const top = Math.min(now.top + hidden, choices.limits.top);
  const options = {
    per_image: Number(now.per_image) || now.per_image,
    min_score: now.per_image === "all" ? now.min_score : null,
    angles: ANGLES[now.turned],
    using: now.using || null,
  };
  return { id, text, box, right, wrong, model, searcher, top, mirror, ...options };
}

onTravel(readAddress);

// What the user has asked for. It lives in the address, so reload and the back button keep it.

import { choices } from "./api.js";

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
      const [, x, y, width, height, mirrored, angle] = numbers(text);
      return { id: text.split(",")[0], box: [x, y, width, height], mirrored: !!mirrored, angle };
    }),
  write: (list) => list.map(({ id, box, mirrored, angle }) => [id, ...box, +mirrored, angle]),
};
const truth = (text) => text === "true";

const FIELDS = {
  filter: plain(""),
  id: plain(null),
  box: plain(null, numbers),
  right: marks,
  wrong: marks,
  model: plain(choices.defaults.model),
  searcher: plain(choices.defaults.searcher),
  top: plain(choices.defaults.top, Number),
  per_image: plain("1"),
  mirror: plain(choices.defaults.mirror, truth),
  turned: plain(false, truth),
  lowest: plain(null, Number),
};

/** The changes that drop all that belongs to one query, and keep the options. */
export const AFRESH = Object.fromEntries(
  ["box", "right", "wrong", "top", "lowest"].map((key) => [key, FIELDS[key].empty]),
);

export const state = {};
const listeners = [];

export const onChange = (listener) => listeners.push(listener);

export function addressWith(changes) {
  const params = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...state, ...changes })) {
    if (value === FIELDS[key].empty) continue;
    for (const text of FIELDS[key].write(value)) params.append(key, text);
  }
  return `#${String(params).replaceAll("%2C", ",")}`;
}

function writeAddress(method) {
  const address = addressWith({});
  if (address !== (location.hash || "#")) history[method](null, "", address);
}

let unwritten = null;

/** Write the step that `go` put off, if there is one. */
export function settle() {
  if (unwritten === null) return;
  clearTimeout(unwritten);
  unwritten = null;
  writeAddress("pushState");
}

/**
 * Change the state, as a step that the back button undoes unless it `replace`s the last.
 * Writing a step costs a browser a good part of a search's time, so it can be left for `later`.
 */
export function go(changes, { replace = false, later = false } = {}) {
  settle();
  Object.assign(state, changes);
  for (const listener of listeners) listener();
  if (later) unwritten = setTimeout(settle, 250);
  else writeAddress(replace ? "replaceState" : "pushState");
}

export function readAddress() {
  const params = new URLSearchParams(location.hash.slice(1));
  for (const [key, { empty, read }] of Object.entries(FIELDS)) {
    state[key] = params.has(key) ? read(params.getAll(key)) : empty;
  }
  for (const listener of listeners) listener();
}

/** The search that the state stands for, as the API takes it. */
export function asked() {
  const { id, box, right, wrong, model, searcher, top, mirror } = state;
  const perImage = Number(state.per_image) || state.per_image;
  const angles = state.turned ? [0, 90, 180, 270] : undefined;
  return { id, box, right, wrong, model, searcher, top, mirror, angles, per_image: perImage };
}

addEventListener("popstate", readAddress);

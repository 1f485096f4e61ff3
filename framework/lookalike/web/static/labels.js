// Keep `saved` as the server has it. Changes go one by one, and show only once they are on disk.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { toast } from "./messages.js";
import { announce, go, isSnapping, onChange, saved, state } from "./state.js";

const author = (sessionStorage.author ??= Math.random().toString(36).slice(2)); // for Undo

let queue = Promise.resolve();
let waiting = 0;
let label = {}; // the state's, shared with the changes that wait, as the server may yet name it
let edit;

const view = ({ name }) => ({ label: name, picture: state.edit ?? "", author });

/** Resolves once every change so far has been saved, or refused. */
export const allSaved = () => queue;
export const isSaving = () => waiting > 0;

function enqueue(ask) {
  const own = label;
  waiting++;
  queue = queue.then(async () => {
    const answer = await ask(own).catch((error) => void toast(error.message));
    waiting--;
    if (answer) own.name = answer.label;
    if (own !== label) return;
    // Searches go on even if the labels cannot be read.
    Object.assign(saved, answer ?? { label: own.name });
    if (own.name === state.name) announce();
    else go({ name: own.name }, { replace: true });
  });
  return queue;
}

const reload = () => enqueue((own) => api.labels(view(own)));

/** Save the change that a function of the label's name gives, when its turn comes. */
export const save = (changeFor) =>
  enqueue((own) => {
    const change = { label: own.name, snap: isSnapping(), ...changeFor(own.name) };
    return api.changeLabels(change, view(own)).catch((error) => {
      toast(`That was not saved. ${error.message}`);
      return api.labels(view(own)).catch(() => null);
    });
  });

export const savedMark = ({ id, box, label }) => ({ id, box, label });

/** Take up what other tabs and programs have saved, and files' new names. */
export async function refreshLabels(always) {
  const now = always || waiting ? saved : await api.revision();
  if (always || now.revision !== saved.revision || now.snapping !== saved.snapping) reload();
}

/** Save the marks that an address holds, as `right=ID,X,Y,W,H,MIRRORED,ANGLE,SCORE`. */
export function adoptMarks() {
  const params = new URLSearchParams(location.hash.slice(1));
  const [right, wrong] = ["right", "wrong"].map((verdict) =>
    params.getAll(verdict).map((text) => {
      const [, x, y, width, height, mirrored, angle, score] = text.split(",").map(Number);
      return { id: text.split(",")[0], box: [x, y, width, height], mirrored: !!mirrored, angle, score };
    }),
  );
  if (right.length || wrong.length) save(() => ({ right, wrong }));
}

onChange(() => {
  if (state.name !== label.name) {
    label = { name: state.name };
    // A search without a label need not wait to hear of its marks.
    Object.assign(saved, { label: state.name ? null : "", marks: [], query: null, unnamed: false });
    reload();
  } else if (state.edit !== edit) reload();
  edit = state.edit;
  const names = saved.labels.map(({ name }) => name);
  if (String(names) !== String([...$("label-names").options].map(({ value }) => value))) {
    $("label-names").replaceChildren(...names.map((name) => new Option(name, name)));
  }
  for (const button of document.querySelectorAll("[data-history]")) {
    button.disabled = !saved[button.dataset.history];
  }
});

for (const button of document.querySelectorAll("[data-history]")) {
  button.onclick = () => save(() => ({ history: button.dataset.history }));
}
addEventListener("keydown", (event) => {
  const isZ = event.key?.toLowerCase() === "z" && (event.ctrlKey || event.metaKey);
  if (!isZ || event.target.matches("input:read-write")) return;
  event.preventDefault();
  save(() => ({ history: event.shiftKey ? "redo" : "undo" }));
});

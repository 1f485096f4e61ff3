// What recurs in the collection: discovery's progress, and then its groups.

import * as api from "./api.js";
import { Crop } from "./crop.js";
import { $, element, icon } from "./dom.js";
import { save } from "./labels.js";
import { offerFormats } from "./menus.js";
import { counted, inPageTerms, labelOf, nameOf, say, showProgress, toast } from "./messages.js";
import { addressWith, AFRESH, go, onChange, saved, state, unlabelled } from "./state.js";
import { inTurn, pause, successor } from "./tasks.js";

const BATCH = 12;
const MORE_HITS = 120;
const EVERY = 500; // milliseconds between looks at the progress
const NONE = {
  motifs: { title: "Nothing repeats", advice: "No stamp, logo or detail was found again." },
  duplicates: { title: "There are no duplicates", advice: "No picture was saved twice." },
};

const nextListing = successor();

let listed = null; // the kind whose groups are on the page

const searchFor = ({ id, box }) => ({ ...AFRESH, ...unlabelled(), id, box });
const failing = (action) => () => action().catch((error) => toast(error.message));

const rowLength = () => getComputedStyle($("group-list")).gridTemplateColumns.split(" ").length;

function tile(hit, isMotif) {
  const crop = new Crop("span", hit, hit);
  crop.frame.classList.toggle("plain", !isMotif);
  const href = addressWith(isMotif ? searchFor(hit) : { ...AFRESH, id: hit.id });
  const name = element("span", { className: "name" }, nameOf(hit));
  const size = isMotif ? "" : `${hit.width} × ${hit.height}`;
  return element("a", { href, title: labelOf(hit), crop }, crop.frame, name, size);
}

// Originals are decoded only for the rows that are looked at.
const nearby = new IntersectionObserver(
  async (entries) => {
    const tiles = entries.filter((entry) => entry.isIntersecting).map(({ target }) => target);
    for (const each of tiles) nearby.unobserve(each);
    await inTurn(tiles, 3, {}, ({ crop }) => crop.load());
    await inTurn(tiles, 1, {}, ({ crop }) => crop.frame.offsetParent && crop.sharpen());
  },
  { rootMargin: "300px" },
);

async function makeLabel({ name }) {
  const { hits } = await api.group(name);
  go({ name: "" }, { replace: true });
  await save(() => ({ right: hits.map(api.reference), query: api.reference(hits[0]) }));
  if (!saved.marks.length) return;
  go({ ...AFRESH, review: true });
  $("rename").focus();
  $("rename").select();
}

function row(group, number, isMotif) {
  const tiles = element("div", { className: "tiles" });
  const more = element("button", { className: "quiet" }, "Show more");
  const add = (hits, count) => {
    const added = hits.slice(tiles.children.length).slice(0, count).map((hit) => tile(hit, isMotif));
    tiles.append(...added);
    for (const each of added) nearby.observe(each);
    more.hidden = tiles.children.length >= group.count;
  };
  add(group.hits, rowLength());
  more.onclick = failing(async () => add((await api.group(group.name)).hits, MORE_HITS));
  const about = isMotif
    ? `${counted(group.count, "copy", "copies")} in ${counted(group.pictures, "picture", "pictures")}`
    : counted(group.count, "file", "files");
  const title = element("h2", {}, `${number}`, element("span", { className: "faint" }, about));
  const bar = element("div", { className: "bar" }, title, more);
  if (isMotif && group.hits.length) {
    const button = (sign, text, onclick) =>
      element("button", { onclick }, icon(sign), element("span", {}, text));
    bar.append(
      button("find", "Search", () => go(searchFor(group.hits[0]))),
      button("tag", "Label", failing(() => makeLabel(group))),
    );
  }
  return element("li", {}, bar, tiles);
}

function showState({ groups, progress, error, notes = [], ...counts }, kind) {
  $("discovering").hidden = !progress;
  if (progress) showProgress($("discovering"), progress);
  $("kinds").hidden = $("export-groups").hidden = !groups;
  for (const link of $("kinds").children) {
    link.lastChild.textContent = counts[link.dataset.kind] ?? "";
  }
  $("group-notes").replaceChildren(
    ...notes.map((note) => element("p", { className: "note" }, inPageTerms(note))),
  );
  const invitation = {
    title: error ? "That did not work" : "Nothing has been looked for yet",
    advice: error ?? "It can take as long as indexing did. You can go on searching meanwhile.",
    button: ["Discover", () => list("POST")],
    failed: !!error,
  };
  say($("groups-message"), progress || counts[kind] ? {} : groups ? NONE[kind] : invitation);
}

/** List the first groups or, with `start`, further ones. A run is followed to its end. */
async function list(method, start = 0) {
  const [own, kind] = [nextListing(), (listed = state.groups)];
  const parameters = { duplicates: kind === "duplicates", start, count: BATCH };
  if (!start) $("group-list").replaceChildren();
  $("more-groups").hidden = true;
  try {
    let answer = await api.groups(parameters, method);
    while (answer.progress && !own.aborted) {
      showState(answer, kind);
      await pause(EVERY);
      answer = await api.groups(parameters);
    }
    if (own.aborted) return;
    showState(answer, kind);
    const groups = answer.groups ?? [];
    $("group-list").append(...groups.map((each, at) => row(each, start + at + 1, kind === "motifs")));
    $("more-groups").hidden = !(start + groups.length < answer[kind]);
  } catch (error) {
    if (!own.aborted) showState({ error: error.message }, kind);
  }
}

export function refreshGroups() {
  listed = null;
  if (state.groups) list();
}

onChange((scrolled) => {
  $("to-groups").href = addressWith({ ...AFRESH, id: null, groups: "motifs" });
  const wasHidden = $("groups").hidden;
  $("groups").hidden = !state.groups;
  if (!state.groups) return;
  document.title = "Discover · lookalike";
  for (const link of $("kinds").children) {
    link.href = addressWith({ groups: link.dataset.kind });
    link.ariaCurrent = String(link.dataset.kind === state.groups);
  }
  if (state.groups !== listed || (wasHidden && !$("group-list").children.length)) list();
  if (wasHidden) scrollTo(0, scrolled ?? 0);
});

$("stop-discovering").onclick = () => list("DELETE");
$("more-groups").onclick = () => list("GET", $("group-list").children.length);
offerFormats($("export-groups").lastElementChild, ["csv", "html", "json", "coco"], api.exportedGroups);

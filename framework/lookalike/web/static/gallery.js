// The collection as thumbnails. Only the tiles near the screen exist, however many there are.

import * as api from "./api.js";
import { clamp } from "./boxes.js";
import { $, element } from "./dom.js";
import { load } from "./tasks.js";
import { addressWith, AFRESH, go, onChange, state } from "./state.js";
import { counted, labelOf, nameOf, say } from "./messages.js";

const BATCH = 200;
const GAP = 12;
const CAPTION = 26;
const TALLEST = 8e6; // browsers cap an element's height, so past this a pixel scrolls further
const SETTLE = 80; // milliseconds for which a leap must rest before its pictures are fetched

let listing = { filter: null, total: 0, batches: new Map() };
let layout = {};
let scrolled = 0;
let lastTop = 0;
let timer;
const tiles = new Map();

async function fetchBatch(list, number) {
  list.batches.set(number, []);
  try {
    const { total, pictures } = await api.pictures(list.filter, number * BATCH, BATCH);
    list.total = total;
    list.batches.set(number, pictures);
    return true;
  } catch (error) {
    list.batches.delete(number);
    const [title, button] = ["The pictures cannot be listed", ["Try again", refresh]];
    say($("browse-message"), { title, advice: error.message, button, failed: true });
    return false;
  }
}

let latest;

/** List the collection again. The old tiles stay until the new ones are known. */
export async function refresh() {
  const list = (latest = { filter: state.filter, total: 0, batches: new Map() });
  if (!(await fetchBatch(list, 0)) || list !== latest) return;
  listing = list;
  $("filtered").textContent = list.filter && counted(list.total, "picture", "pictures");
  const nothing = list.filter
    ? { title: "No name has those words", advice: "Try fewer words, or a part of one." }
    : {
        title: "The index is empty",
        advice: "Run `lookalike index FOLDER`, and they appear here.",
      };
  say($("browse-message"), list.total ? {} : nothing);
  clear();
  draw();
}

function clear() {
  for (const at of tiles.keys()) remove(at);
}

function remove(at) {
  tiles.get(at).querySelector("img").removeAttribute("src"); // drops an unfinished request
  tiles.get(at).remove();
  tiles.delete(at);
}

function tile(picture, at) {
  const image = element("img", { alt: "", decoding: "async" });
  const frame = element("span", { className: "frame" }, image);
  const name = element("span", { className: "name" }, nameOf(picture));
  const href = addressWith({ ...AFRESH, id: picture.id });
  const link = element("a", { className: "tile", href, title: labelOf(picture) }, frame, name);
  link.dataset.at = at;
  link.style.left = `${(at % layout.columns) * (layout.side + GAP)}px`;
  link.style.top = `${(Math.floor(at / layout.columns) - layout.firstRow) * layout.pitch}px`;
  load(image, api.thumbnailUrl(picture)).then((came) => frame.classList.toggle("missing", !came));
  return link;
}

function measure() {
  const width = $("shelf").clientWidth;
  const columns = Math.max(Math.floor((width + GAP) / (width < 600 ? 112 : 176)), 1);
  const side = (width + GAP) / columns - GAP;
  if (side !== layout.side) clear();
  const pitch = Math.round(side + CAPTION + GAP);
  const full = Math.ceil(listing.total / columns) * pitch;
  const height = Math.min(full, TALLEST);
  $("shelf").style.height = `${height}px`;
  $("shelf").style.setProperty("--side", `${side}px`);
  const past = Math.max(-$("shelf").getBoundingClientRect().top, 0);
  const top = past + (full - height) * clamp(past / Math.max(height - innerHeight, 1), 0, 1);
  layout = { ...layout, columns, side, pitch, top, past };
}

function draw() {
  if ($("browse").hidden) return;
  measure();
  const { columns, pitch, top, past } = layout;
  const first = Math.max(Math.floor(top / pitch) - 2, 0) * columns;
  const end = Math.min((Math.ceil((top + innerHeight) / pitch) + 2) * columns, listing.total);
  for (const at of tiles.keys()) if (at < first || at >= end) remove(at);
  if (!tiles.size) layout.firstRow = first / columns;
  $("tiles").style.top = `${layout.firstRow * pitch + past - top}px`;

  const leapt = Math.abs(top - lastTop) > 2 * innerHeight;
  lastTop = top;
  clearTimeout(timer);
  if (leapt) return void (timer = setTimeout(draw, SETTLE));
  let before = null;
  for (let at = first; at < end; at++) {
    const number = Math.floor(at / BATCH);
    if (!listing.batches.has(number)) fetchBatch(listing, number).then((came) => came && draw());
    const picture = listing.batches.get(number)[at % BATCH];
    if (picture && !tiles.has(at)) {
      tiles.set(at, tile(picture, at));
      // In order, since that is how the Tab key goes.
      $("tiles").insertBefore(tiles.get(at), before ? before.nextSibling : $("tiles").firstChild);
    }
    before = tiles.get(at) ?? before;
  }
}

$("tiles").addEventListener("keydown", (event) => {
  const steps = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -layout.columns,
    ArrowDown: layout.columns,
  };
  const next = !event.altKey && tiles.get(Number(event.target.dataset.at) + steps[event.key]);
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
});
$("filter").addEventListener("input", () => go({ filter: $("filter").value }, { replace: true }));
addEventListener("scroll", draw, { passive: true });
addEventListener("resize", draw);

onChange(() => {
  const searching = state.id || state.text || state.review || state.edit;
  const [browsing, was] = [!searching && !state.groups, !$("browse").hidden];
  if (was && !browsing) scrolled = scrollY;
  $("browse").hidden = !browsing;
  $("search").hidden = !searching;
  $("home").hidden = browsing;
  if (browsing !== was) {
    clear();
    scrollTo(0, browsing ? scrolled : 0);
    draw();
  }
  if (!browsing) return;
  document.title = "lookalike";
  if ($("filter").value !== state.filter) $("filter").value = state.filter;
  if (state.filter !== latest?.filter) refresh();
});

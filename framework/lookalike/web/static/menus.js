// The Options and Download menus.

import * as api from "./api.js";
import { $, element } from "./dom.js";
import { allSaved } from "./labels.js";
import { chosen, downloadable } from "./results.js";
import { go, onChange, saved, state } from "./state.js";
import { counted, inPageTerms, toast } from "./messages.js";

const FORMATS = {
  csv: ["Spreadsheet", "CSV, a row for each match"],
  html: ["Web page", "One file with the pictures and how they were found"],
  record: ["Record", "To cite this search, and to run it again with lookalike repeat"],
  sheet: ["Contact sheet", "One PNG picture"],
  crops: ["Cut-outs", "Full-size PNG pictures, zipped"],
  table: ["Plain text", "A table to read"],
  json: ["JSON", "A list of records"],
  coco: ["COCO", "Annotations, as JSON"],
  voc: ["Pascal VOC", "Annotations, as zipped XML"],
  yolo: ["YOLO", "Annotations, as zipped text"],
};
const SWITCHES = ["mirror", "fold"];
const PLUGINS = { model: api.choices.models, searcher: api.choices.searchers };

/** Save the file that a request gives, once all marks are in. */
export async function download(request) {
  for (const menu of document.querySelectorAll(".menu")) menu.open = false;
  toast("Preparing the download…", 600);
  try {
    await allSaved();
    const response = await request();
    const [, name] = response.headers.get("content-disposition").match(/"(.*)"/);
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    toast(inPageTerms(JSON.parse(response.headers.get("lookalike-notes")).join(" ")), 20);
  } catch (error) {
    toast(inPageTerms(error.message), 20);
  }
}

const withWeak = () => $("with-weak").checked || !downloadable().sure.length;

/** Add to a panel a button for each format. `request` asks for one. */
export function offerFormats(panel, formats, request) {
  for (const format of formats) {
    const [[name, about], onclick] = [FORMATS[format], () => download(() => request(format))];
    const small = element("small", { className: "faint" }, about);
    panel.append(element("button", { className: "quiet", value: format, onclick }, name, small));
  }
}

offerFormats($("formats"), Object.keys(FORMATS), (format) =>
  api.exported({ ...chosen(withWeak()), name: saved.unnamed ? "" : state.name }, format),
);

function showDownload() {
  if (!$("download").open) return;
  const { sure, weak } = downloadable();
  const weakOnes = counted(weak.length, "weak match", "weak matches");
  const matches = sure.length ? counted(sure.length, "match", "matches") : weakOnes;
  $("chosen").textContent = state.collect
    ? `${counted(sure.length, "box", "boxes")} marked right`
    : matches;
  $("formats").querySelector("[value=record]").hidden = state.collect; // marks are no search
  $("with-weak").parentNode.hidden = !sure.length || !weak.length;
  $("with-weak").nextSibling.textContent = `And ${weakOnes}`;
}
onChange(showDownload);
$("download").ontoggle = showDownload;

for (const [kind, offers] of Object.entries(PLUGINS)) {
  for (const { name, package: from } of offers) {
    $(kind).append(new Option(from === "lookalike" ? name : `${name} (${from})`, name));
  }
  // Scales of scores differ.
  $(kind).onchange = () => go({ [kind]: $(kind).value, lowest: null, min_score: null });
}
$("using").append(...api.choices.using.map((name) => new Option(name)));
$("using").parentNode.hidden = api.choices.using.length < 2;
$("problems").textContent = api.choices.problems.join(" ");
for (const key of ["per_image", "turned", "using", "include"]) {
  $(key).onchange = () => go({ [key]: $(key).value });
}
for (const key of SWITCHES) $(key).onchange = () => go({ [key]: $(key).checked });
$("min_score").onchange = ({ target: { value } }) => go({ min_score: value ? +value : null });

function showOptions() {
  if (!$("options").open) return;
  for (const [kind, offers] of Object.entries(PLUGINS)) {
    $(kind).value = state[kind].split(":")[0];
    $(`${kind}-about`).textContent = offers[$(kind).selectedIndex]?.summary ?? "";
  }
  for (const key of ["per_image", "turned", "using", "include", "min_score"]) {
    $(key).value = state[key];
  }
  $("min_score").parentNode.hidden = Number(state.per_image) > 0;
  for (const key of SWITCHES) $(key).checked = state[key];
}
onChange(showOptions);
$("options").ontoggle = showOptions;

for (const menu of document.querySelectorAll(".menu")) {
  for (const type of ["pointerdown", "focusin"]) {
    addEventListener(type, ({ target }) => menu.contains(target) || (menu.open = false));
  }
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  });
}

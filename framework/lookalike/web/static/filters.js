// Narrow and sort the matches by folder and catalogue data, and show what is narrowing them.

import * as api from "./api.js";
import { $, element, icon } from "./dom.js";
import { conditions, go, onChange, state } from "./state.js";

const HINTS = { text: "Contains…", date: "1850..1870", number: "5..20" };
const ORDERS = {
  text: ["A to Z", "Z to A"],
  date: ["earliest first", "latest first"],
  number: ["lowest first", "highest first"],
};

let columns = [];
let shown;

const offer = (list, texts) => $(list).replaceChildren(...texts.map((text) => new Option(text)));
const setConditions = (all) => go({ where: [...new Set(all)].join("\n") });

function showColumn() {
  const column = columns[$("column").selectedIndex];
  $("where").placeholder = HINTS[column?.kind] ?? "";
  offer("values", column?.values ?? []);
}

/** Learn which folders and columns the collection has. */
export async function refreshFilters() {
  const answer = await api.filters();
  columns = answer.columns;
  offer("folders", answer.folders);
  $("catalogue").hidden = !columns.length;
  $("filter").placeholder = $("filter").ariaLabel = columns.length
    ? "Filter by name, folder or catalogue"
    : "Filter by file or folder name";
  $("column").replaceChildren(...columns.map(({ name }) => new Option(name, name)));
  const orders = columns.flatMap(({ name, kind }) =>
    ["", "-"].map((sign, at) => new Option(`${name}, ${ORDERS[kind][at]}`, sign + name)),
  );
  $("sort").replaceChildren(new Option("Best first", ""), ...orders);
  $("sort").value = state.sort;
  showColumn();
}

function chip(text, remove) {
  const properties = { onclick: remove, title: "Remove this", ariaLabel: `Remove: ${text}` };
  return element("button", properties, element("bdi", {}, text), icon("no"));
}

onChange(() => {
  const now = JSON.stringify([state.include, state.where, state.sort]);
  if (now === shown) return;
  shown = now;
  $("sort").value = state.sort;
  const without = (gone) => setConditions(conditions().filter((each) => each !== gone));
  const chips = [
    state.include && chip(`In ${state.include}`, () => go({ include: "" })),
    ...conditions().map((each) => chip(each, () => without(each))),
    state.sort && chip(`By ${state.sort.replace(/^-/, "")}`, () => go({ sort: "" })),
  ];
  $("narrowing").replaceChildren(...chips.filter(Boolean));
});

$("column").onchange = showColumn;
$("sort").onchange = () => go({ sort: $("sort").value });
$("where").onchange = () => {
  const [{ name, kind, values }, value] = [columns[$("column").selectedIndex], $("where").value.trim()];
  const isExact = kind !== "text" || values.includes(value) || /\*|\.\./.test(value);
  const operator = /^(!=|[=<>~])/.test(value) ? "" : isExact ? "=" : "~";
  $("where").value = "";
  if (value) setConditions([...conditions(), name + operator + value]);
};

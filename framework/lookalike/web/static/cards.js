// One match, as a card of the list.

import { isSamePicture } from "./api.js";
import { overlap } from "./boxes.js";
import { Crop } from "./crop.js";
import { openDetail } from "./detail.js";
import { element } from "./dom.js";
import { actionsFor } from "./marks.js";
import { counted, labelOf, nameOf, remarksOn, scoreOf } from "./messages.js";

const ITSELF = 0.9; // the overlap of a match with the query's own box

/** Whether a hit is only the query, found in its own picture. */
export const isOwn = (hit, { id, box }) =>
  !!box && isSamePicture(hit, { id }) && overlap(hit.box, box) > ITSELF;

/** The catalogue's texts, led by the one that the list is sorted by. Every card has the line. */
function caption({ fields, links }, { sort }) {
  if (!fields) return [];
  const names = new Set([sort?.replace(/^-/, ""), ...Object.keys(fields)]);
  const texts = [...names].map((name) => !Object.hasOwn(links, name) && fields[name]).filter(Boolean);
  const title = texts.join(" · ");
  return [element("span", { className: "caption", title }, title || "–")];
}

/** The card has its `hit` and `crop`. `shown` gives the search and hits that it is among. */
export function card(hit, request, shown) {
  const crop = new Crop("button", hit, hit);
  crop.frame.ariaLabel = `Show the whole of ${labelOf(hit)} (${remarksOn(hit, "Alike")})`;
  crop.frame.onclick = () => openDetail(shown(), hit, "");
  const brief = remarksOn(hit).replace(", turned", ","); // so as to fit one line
  const remark = isOwn(hit, request) ? "Your box" : brief;
  if (remark) crop.frame.append(element("span", { className: "remark" }, remark));
  const name = element("span", { className: "name", title: labelOf(hit) }, nameOf(hit));
  const score = element("span", { className: "score", title: "Score" }, scoreOf(hit.score));
  const actions = element("div", { className: "actions" }, ...actionsFor(hit));
  const extras = element("div", { className: "extras" });
  if (hit.verified && request.id && !isOwn(hit, request)) {
    const [title, onclick] = ["Lay it on your box", () => openDetail(shown(), hit, "sides")];
    extras.append(element("button", { className: "compare", onclick, title }, "Compare"));
  }
  if (hit.duplicates) {
    const title = `Show its ${counted(hit.duplicates.length, "duplicate", "duplicates")}`;
    const properties = { title, ariaLabel: title, onclick: crop.frame.onclick };
    extras.append(element("button", properties, `+${hit.duplicates.length}`));
  }
  const className = hit.weak ? "hit weak" : hit.verified ? "hit same" : "hit";
  return element("li", { className, hit, crop }, crop.frame, name, score, ...caption(hit, request), actions, extras);
}

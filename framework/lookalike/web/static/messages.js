// What the page says: names, counts, and messages that tell the user what to do next.

import { $, element } from "./dom.js";

const numbers = new Intl.NumberFormat("en");

export const counted = (count, one, many) => `${numbers.format(count)} ${count === 1 ? one : many}`;

export const labelOf = ({ name, page, pages }) => (pages > 1 ? `${name}, page ${page}` : name);

/** A picture's name, which runs in its own direction whatever surrounds it. */
export const nameOf = (picture) => element("bdi", {}, labelOf(picture));

export const scoreOf = (score) => score.toFixed(Math.abs(score) < 100 ? 2 : 0);

export const remarksOn = ({ mirrored, angle }) =>
  [mirrored && "mirrored", angle && `turned ${angle}°`].filter(Boolean).join(", ");

/** Fill a `.message`, or hide it if there is no title. `button` is a label and an action. */
export function say(node, { title, advice, button, failed = false } = {}) {
  node.hidden = !title;
  if (!title) return;
  node.classList.toggle("failed", failed);
  node.replaceChildren(element("strong", {}, title), element("p", { className: "faint" }, advice));
  if (button) node.append(element("button", { onclick: button[1] }, button[0]));
}

let timer;

/** Show a line for some seconds, or remove it if there is none. */
export function toast(text = "", seconds = 10) {
  clearTimeout(timer);
  Object.assign($("toast"), { hidden: !text, textContent: text, onclick: () => toast() });
  if (text) timer = setTimeout(toast, 1000 * seconds);
}

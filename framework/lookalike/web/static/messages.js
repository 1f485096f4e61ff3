// What the page says: names, counts, and messages that tell the user what to do next.

import { $, element } from "./dom.js";

const numbers = new Intl.NumberFormat("en");

export const counted = (count, one, many) => `${numbers.format(count)} ${count === 1 ? one : many}`;

export const labelOf = ({ name, page, pages }) => (pages > 1 ? `${name}, page ${page}` : name);

/** A picture's name, which runs in its own direction whatever surrounds it. */
export const nameOf = (picture) => element("bdi", {}, labelOf(picture));

export const quoted = (names) => names.map((name) => `“${name}”`).join(", ");
export const alsoLabelled = ({ also }) => `also labelled ${quoted(also)}`;

export const scoreOf = (score) => score.toFixed(Math.abs(score) < 100 ? 2 : 0);

const LEAST_TURN = 2; // degrees; less is a scanner's skew, or noise

/** Whether a hit is the same thing, and how it lies. `alike` is the word for one that is not. */
export function remarksOn({ verified, mirrored, angle }, alike) {
  const turn = Math.round(((angle % 360) + 360) % 360);
  const [degrees, way] = turn > 180 ? [360 - turn, " right"] : [turn, turn < 180 ? " left" : ""];
  const turned = degrees >= LEAST_TURN && `turned ${degrees}°${way}`;
  return [verified ? "Same" : alike, mirrored && "mirrored", turned].filter(Boolean).join(", ");
}

/** Name the control for each parameter in a library's message, such as `per_image='all'`. */
export const inPageTerms = (text) =>
  text.replace(/`([a-z_]+)=([^`]*)`/g, (_, name, written) => {
    const value = written.replaceAll("'", "");
    const control = document.querySelector(`.panel [name=${name}]`);
    if (!control) {
      const flag = name === "path" ? "index" : name.replaceAll("_", "-");
      return `the command line's --${flag} ${value === "True" ? "" : value}`.trim();
    }
    const label = control.labels[0].querySelector("span").textContent;
    const option = [...(control.options ?? [])].find((each) => each.value === value);
    const setting = option?.text ?? { True: "on", False: "off" }[value] ?? value;
    const menu = control.closest(".menu").querySelector("summary").textContent;
    return `“${setting ? `${label}: ${setting}` : label}” (in ${menu})`;
  });

/** Fill a `.message`, or hide it if there is no title. `button` is a label and an action. */
export function say(node, { title, advice, button, failed = false } = {}) {
  node.hidden = !title;
  if (!title) return;
  node.classList.toggle("failed", failed);
  const paragraph = element("p", { className: "faint" }, inPageTerms(advice));
  node.replaceChildren(element("strong", {}, title), paragraph);
  if (button) node.append(element("button", { onclick: button[1] }, button[0]));
}

/** Fill a note that has a span and a progress bar. */
export function showProgress(note, { stage, done, total }) {
  const bar = note.querySelector("progress");
  note.firstElementChild.textContent = `${stage ?? "Searching"}…`;
  if (total > 1) bar.value = done / total;
  else bar.removeAttribute("value");
}

let timer;

/** Show a line for some seconds or until a signal aborts, or remove it if there is none. */
export function toast(text = "", seconds = 10, signal = null) {
  clearTimeout(timer);
  Object.assign($("toast"), { hidden: !text, textContent: text, onclick: () => toast() });
  if (text) timer = setTimeout(toast, 1000 * seconds);
  signal?.addEventListener("abort", () => $("toast").textContent === text && toast());
}

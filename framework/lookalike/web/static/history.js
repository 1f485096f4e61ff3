// The browser's history: its steps, how far each was scrolled, and Back closing a dialog.

const scrolls = new Map();
const addressNow = () => location.hash || "#";
const openDialog = () => document.querySelector("dialog[open]");

let address = addressNow();
let spare = history.state === "spare"; // whether this step is only there for Back to use up

history.scrollRestoration = "manual";

/** Note how far the page is scrolled, before a change of state moves it. */
export const leaveStep = () => scrolls.set(address, scrollY);

export function writeStep(next, replace) {
  if (next === address) return;
  history[replace || spare ? "replaceState" : "pushState"](null, "", next);
  [address, spare] = [next, false];
  if (openDialog()) addSpareStep();
}

/** Make Back close the open dialog, and undo nothing. */
export function addSpareStep() {
  if (!spare) history.pushState("spare", "");
  spare = true;
}

/** Call a listener, with how far the step was scrolled, when the browser changes the address. */
export function onTravel(listener) {
  addEventListener("popstate", () => {
    const [wasSpare, dialog] = [spare, openDialog()];
    spare = history.state === "spare";
    dialog?.close();
    if (address !== addressNow()) {
      leaveStep();
      address = addressNow();
      listener(scrolls.get(address) ?? 0);
    } else if (wasSpare && !spare && !dialog) history.back(); // it was closed in another way
  });
}

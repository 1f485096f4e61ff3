// Take a picture from elsewhere: chosen, dropped or pasted.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { toast } from "./messages.js";
import { retry } from "./search.js";
import { AFRESH, go, onChange, state } from "./state.js";
import { successor } from "./tasks.js";

const nextFile = successor();

const isReadable = (file) => file.slice(0, 1).arrayBuffer().then(Boolean, () => false);

async function open(file, isFolder = false) {
  const [signal, limit] = [nextFile(), api.choices.limits.upload];
  if (!file) return toast("That is not a picture's file. Save the picture, and then drop it here.");
  if (isFolder) {
    const advice = "Drop one of its pictures, or make it a collection with `lookalike index`.";
    return toast(`${file.name} is a folder. ${advice}`);
  }
  if (file.size > limit) {
    return toast(`${file.name} is over ${limit / 1e6} MB. Save a smaller copy, and open that.`);
  }
  if (!(await isReadable(file))) return toast(`${file.name} is a folder, or cannot be read.`);
  toast(`Opening ${file.name}…`, 600, signal);
  try {
    const { id } = await api.upload(file, signal);
    toast();
    if (!state.id?.startsWith(id.split("-")[0])) go({ ...AFRESH, id });
    else retry(); // the server had let it go, and its box and marks are still here
  } catch (error) {
    if (!signal.aborted) toast(`${error.message} Try another file.`);
  }
}

let shown;
onChange(() => {
  if (state.id !== shown) nextFile(); // the newest choice wins
  shown = state.id;
});

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files[0]);
  $("file").value = "";
};

// A spreadsheet's cell comes as both text and a picture.
const isTextForField = ({ target }, { types }) =>
  types.includes("text/plain") && target.matches?.("input:read-write");

addEventListener("paste", (event) => {
  const data = event.clipboardData;
  if (data.files.length && !isTextForField(event, data)) open(data.files[0]);
});

// Dragging the page's own pictures or selected text would take the pointer from the stage.
addEventListener("dragstart", (event) => event.preventDefault());

let timer;
addEventListener("dragover", (event) => {
  event.preventDefault();
  $("drop").hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => ($("drop").hidden = true), 400); // no event says that a drag has left
});
addEventListener("drop", (event) => {
  const { files, items } = event.dataTransfer;
  $("drop").hidden = true;
  if (!files.length && isTextForField(event, event.dataTransfer)) return;
  event.preventDefault();
  const item = [...items].find(({ kind }) => kind === "file");
  open(files[0], item?.webkitGetAsEntry()?.isDirectory);
});

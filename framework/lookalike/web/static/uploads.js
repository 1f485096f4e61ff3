// Take a picture from elsewhere: chosen, dropped or pasted.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { reopen } from "./query.js";
import { AFRESH, go } from "./state.js";
import { toast } from "./messages.js";

async function open(file) {
  const limit = api.choices.limits.upload;
  if (!file) return toast("That is not a picture's file. Save the picture, and then drop it here.");
  if (file.size > limit) {
    return toast(`${file.name} is over ${limit / 1e6} MB. Save a smaller copy, and open that.`);
  }
  toast(`Opening ${file.name}…`, 600);
  try {
    go({ ...AFRESH, id: (await api.upload(file)).id });
    reopen();
    toast();
  } catch (error) {
    toast(`${error.message} Try another file.`);
  }
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files[0]);
  $("file").value = "";
};

addEventListener("paste", ({ clipboardData: { files } }) => files.length && open(files[0]));

let timer;
addEventListener(
  "dragstart",
  (event) => event.target.closest?.("a, img") && event.preventDefault(),
);
addEventListener("dragover", (event) => {
  event.preventDefault();
  $("drop").hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => ($("drop").hidden = true), 400); // no event says that a drag has left
});
addEventListener("drop", (event) => {
  event.preventDefault();
  $("drop").hidden = true;
  open(event.dataTransfer.files[0]);
});

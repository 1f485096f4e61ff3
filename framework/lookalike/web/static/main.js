// Start the page, and watch for updates of the index. Each part listens to the state by itself.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { refresh } from "./gallery.js";
import { refreshNeighbours } from "./query.js";
import { noteUpdate } from "./search.js";
import { readAddress } from "./state.js";
import { counted } from "./messages.js";
import "./uploads.js";
import "./keyboard.js";
import "./menus.js";
import "./pointer.js";
import "./words.js";

const EVERY = 2000;

let version;

async function watch() {
  try {
    if (document.hidden && version) return;
    const now = await api.collection();
    const about = `${counted(now.pictures, "picture", "pictures")} in “${now.name}”`;
    if ($("about").textContent !== about) $("about").textContent = about;
    if (version && version !== now.version) {
      refresh();
      refreshNeighbours();
      noteUpdate();
    }
    version = now.version;
  } catch (error) {
    $("about").textContent = error.message;
  } finally {
    setTimeout(watch, EVERY);
  }
}

readAddress();
watch();

// Start the page, and watch for updates of the index. Each part listens to the state by itself.

import "./labels.js"; // first, as the other parts read what it keeps
import "./editor.js";
import * as api from "./api.js";
import { $ } from "./dom.js";
import { refreshFilters } from "./filters.js";
import { refresh } from "./gallery.js";
import { refreshGroups } from "./groups.js";
import { adoptMarks, refreshLabels } from "./labels.js";
import { refreshNeighbours } from "./query.js";
import { offerAgain } from "./search.js";
import { readAddress, saved } from "./state.js";
import { counted } from "./messages.js";
import "./uploads.js";
import "./judging.js";
import "./keyboard.js";
import "./menus.js";
import "./pointer.js";
import "./snapping.js";
import "./words.js";

const EVERY = 2000;

let version;

async function watch() {
  try {
    if (document.hidden && version) return;
    const now = await api.collection();
    const about = `${counted(now.pictures, "picture", "pictures")} in “${now.name}”`;
    if ($("about").textContent !== about) $("about").textContent = about;
    const isUpdated = version && version !== now.version;
    if (isUpdated) {
      refresh();
      refreshNeighbours();
      refreshGroups();
      offerAgain("The collection has been updated.");
    }
    if (version !== now.version) await refreshFilters();
    version = now.version;
    await refreshLabels(isUpdated);
  } catch (error) {
    $("about").textContent = error.message;
  } finally {
    setTimeout(watch, saved.snapping ? EVERY / 4 : EVERY);
  }
}

readAddress();
adoptMarks();
watch();

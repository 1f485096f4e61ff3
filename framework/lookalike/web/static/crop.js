// Show an area of a picture with a box on it: at once from the preview, later from the original.

import * as api from "./api.js";
import { clipped, longerSide, squareRound, stretchOf, wholeOf } from "./boxes.js";
import { element, place, svgElement } from "./dom.js";
import { load } from "./tasks.js";

const SOFTEST = 1.6; // how far a preview may be enlarged before the original is worth decoding

/** A box or, for a match that is the same thing or lies aslant, its four corners. */
function outlineOf({ box, corners, verified, angle }, area) {
  if (!corners || !(verified || angle % 90)) {
    return place(element("span", { className: "placed outline" }), box, area);
  }
  const layers = [0, 1].map(() => svgElement("polygon", { points: corners.join(" ") }));
  const fit = { viewBox: area.join(" "), preserveAspectRatio: "none" };
  return svgElement("svg", { class: "placed corners", ...fit }, ...layers);
}

export class Crop {
  /** `match` is a hit, or anything else with a box. */
  constructor(tag, picture, match, { whole = false } = {}) {
    Object.assign(this, { picture, match, whole });
    this.image = element("img", { className: "placed", alt: "" });
    this.image.setAttribute("elementtiming", "crop"); // lets a benchmark see when it is painted
    this.outline = element("span");
    this.frame = element(tag, { className: "frame" }, this.image, this.outline);
    this.layOut([1, 1]);
  }

  layOut(stretch) {
    const { picture, match, frame } = this;
    const area = this.whole ? wholeOf(picture) : squareRound(match.box, picture, stretch);
    const outline = outlineOf(match, area);
    this.outline.replaceWith(outline);
    Object.assign(this, { area, stretch, outline });
    place(this.image, wholeOf(picture), area);
    frame.style.setProperty("--aspect", (area[2] * stretch[0]) / (area[3] * stretch[1]));
  }

  /** `preview` is the JPEG in Base64, if it is here already. */
  async load(signal, preview) {
    const url = preview ? `data:image/jpeg;base64,${preview}` : api.previewUrl(this.picture);
    const loaded = await load(this.image, url, signal);
    if (loaded) this.layOut(stretchOf(this.picture, this.image));
    else if (!signal?.aborted) this.frame.classList.add("missing");
  }

  async sharpen(signal) {
    const wanted = Math.min((this.frame.clientWidth * devicePixelRatio) / this.area[2], 1);
    if (wanted < SOFTEST * api.previewScale(this.picture)) return;
    const part = clipped(this.area, this.picture);
    const fine = place(element("img", { className: "placed", alt: "" }), part, this.area);
    const url = api.regionUrl(this.picture, part, wanted * longerSide(part, this.stretch));
    if (await load(fine, url, signal)) this.image.after(fine);
  }
}

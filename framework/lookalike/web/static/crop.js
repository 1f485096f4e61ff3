// Show an area of a picture with a box on it: at once from the preview, later from the original.

import * as api from "./api.js";
import { clipped, longerSide, squareRound, stretchOf, wholeOf } from "./boxes.js";
import { element, place, svgElement } from "./dom.js";
import { load } from "./tasks.js";

const SOFTEST = 1.6; // how far a preview may be enlarged before the original is worth decoding

/** A mask, in a parent that shows an area of its picture. */
export function maskOf(pieces, area) {
  const d = pieces.flat().map((ring) => `M${ring.join(" ")}Z`).join("");
  return svgElement("svg", { class: "placed mask", ...filling(area) }, svgElement("path", { d }));
}

const filling = (area) => ({ viewBox: area.join(" "), preserveAspectRatio: "none" });

/** A box, with its mask or, for a match that is the same thing or lies aslant, four corners. */
function outlineOf({ box, mask, corners, verified, angle }, area) {
  if (mask || !corners || !(verified || angle % 90)) {
    const outline = element("span", { className: "placed outline" });
    if (mask) outline.append(maskOf(mask, box));
    return place(outline, box, area);
  }
  const layers = [0, 1].map(() => svgElement("polygon", { points: corners.join(" ") }));
  return svgElement("svg", { class: "placed corners", ...filling(area) }, ...layers);
}

export class Crop {
  /** `match` is a hit, or anything else with a box. */
  constructor(tag, picture, match, { whole = false } = {}) {
    Object.assign(this, { picture, match, whole, outlined: match });
    this.image = element("img", { className: "placed", alt: "" });
    this.image.setAttribute("elementtiming", "crop"); // lets a benchmark see when it is painted
    this.outline = element("span");
    this.frame = element(tag, { className: "frame" }, this.image, this.outline);
    this.layOut([1, 1]);
  }

  layOut(stretch) {
    const { picture, match, frame } = this;
    const area = this.whole ? wholeOf(picture) : squareRound(match.box, picture, stretch);
    Object.assign(this, { area, stretch });
    this.outlineWith(this.outlined);
    place(this.image, wholeOf(picture), area);
    frame.style.setProperty("--aspect", (area[2] * stretch[0]) / (area[3] * stretch[1]));
  }

  /** Draw another box or mask, and keep the area. */
  outlineWith(outlined) {
    const outline = outlineOf(outlined, this.area);
    this.outline.replaceWith(outline);
    Object.assign(this, { outlined, outline });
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

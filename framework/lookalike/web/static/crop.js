// Show an area of a picture with a box on it: at once from the preview, later from the original.

import * as api from "./api.js";
import { clipped, squareRound, wholeOf } from "./boxes.js";
import { element, place } from "./dom.js";
import { load } from "./tasks.js";

const SOFTEST = 1.6; // how far a preview may be enlarged before the original is worth decoding

export class Crop {
  constructor(tag, picture, box, area = squareRound(box, picture)) {
    this.picture = picture;
    this.area = area;
    this.image = place(element("img", { className: "placed", alt: "" }), wholeOf(picture), area);
    this.image.setAttribute("elementtiming", "crop"); // lets a benchmark see when it is painted
    const outline = place(element("span", { className: "placed outline" }), box, area);
    this.frame = element(tag, { className: "frame" }, this.image, outline);
  }

  /** `preview` is the JPEG in Base64, if it is here already. */
  async load(signal, preview) {
    const url = preview ? `data:image/jpeg;base64,${preview}` : api.previewUrl(this.picture);
    const loaded = await load(this.image, url, signal);
    if (!loaded && !signal?.aborted) this.frame.classList.add("missing");
  }

  async sharpen(signal) {
    const wanted = Math.min((this.frame.clientWidth * devicePixelRatio) / this.area[2], 1);
    if (wanted < SOFTEST * api.previewScale(this.picture)) return;
    const part = clipped(this.area, this.picture);
    const fine = place(element("img", { className: "placed", alt: "" }), part, this.area);
    const url = api.regionUrl(this.picture, part, wanted * Math.max(part[2], part[3]));
    if (await load(fine, url, signal)) this.image.after(fine);
  }
}

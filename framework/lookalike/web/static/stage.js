// The picture that the user draws on: which part is in view, how sharply, and where the box is.

import * as api from "./api.js";
import { between, clamp, longerSide, stretchOf, wholeOf } from "./boxes.js";
import { $, element, place } from "./dom.js";
import { load, pause, successor } from "./tasks.js";

const MARGIN = 14; // keeps the grips of a box at the picture's edge within reach
const CLOSEST = 8; // screen pixels to one of the picture's
const nextPicture = successor();
const nextView = successor();

let size = [0, 0];
let corner = [0, 0];
let decoded;

export const stage = {
  picture: null,
  box: null,
  scale: 1,
  stretch: [1, 1],

  /** Screen pixels to one of the picture's, across and down. */
  get scales() {
    return this.stretch.map((factor) => factor * this.scale);
  },

  show(picture) {
    const signal = nextPicture();
    nextView();
    this.picture = picture;
    this.stretch = [1, 1];
    $("sheet").hidden = !picture;
    $("fine").hidden = true;
    $("coarse").removeAttribute("src");
    $("stage").classList.remove("missing");
    if (!picture) return;
    load($("coarse"), api.previewUrl(picture), signal).then((came) => {
      if (signal.aborted) return;
      if (!came) return $("stage").classList.add("missing");
      this.stretch = stretchOf(picture, $("coarse"));
      if (String(this.stretch) !== "1,1") this.fit();
    });
    decoded = api.expect(picture.id, signal);
    this.fit();
    return decoded;
  },

  setBox(box) {
    this.box = box;
    $("box").hidden = !box;
    $("numbers").textContent = box ? `${box[0]}, ${box[1]} · ${box[2]} × ${box[3]}` : "";
    if (!box) return;
    const { width, height } = this.picture;
    place($("box"), box, wholeOf(this.picture));
    $("box").classList.toggle("large", box[2] * box[3] > 0.8 * width * height);
  },

  /** Where a point of the window is in the picture. */
  locate([x, y]) {
    const { left, top } = $("stage").getBoundingClientRect();
    return [x - left, y - top].map((value, axis) => (value - corner[axis]) / this.scales[axis]);
  },

  get visible() {
    const at = (point) => point.map((value, axis) => (value - corner[axis]) / this.scales[axis]);
    return between(at([0, 0]), at(size), this.picture);
  },

  fit() {
    size = [$("stage").clientWidth, $("stage").clientHeight];
    this.zoom(0);
  },

  /** Zoom about a point of the picture: by default the middle of the box, or of the view. */
  zoom(factor, about) {
    if (!this.picture || !size[0]) return;
    const [x, y, across, down] = (factor && this.box) || this.visible;
    const [point, before] = [about ?? [x + across / 2, y + down / 2], this.scale];
    const [width, height] = shownSize();
    const least = Math.min((size[0] - 2 * MARGIN) / width, (size[1] - 2 * MARGIN) / height);
    this.scale = clamp(before * factor, least, Math.max(least, CLOSEST));
    this.pan(point.map((value, axis) => value * this.stretch[axis] * (before - this.scale)));
  },

  /** Move the picture by screen pixels, as far as it will go. */
  pan(shift) {
    const sides = shownSize().map((side) => side * this.scale);
    corner = sides.map((side, axis) => {
      const spare = size[axis] - side;
      if (spare >= 2 * MARGIN - 1) return spare / 2;
      return clamp(corner[axis] + shift[axis], spare - MARGIN, MARGIN);
    });
    const [left, top, width, height] = [...corner, ...sides].map((value) => `${value}px`);
    Object.assign($("sheet").style, { left, top, width, height });
    sharpen(nextView());
  },

  /** Pan so that the middle of the box is in view. */
  followBox() {
    const shift = [0, 1].map((axis) => {
      const middle = corner[axis] + (this.box[axis] + this.box[axis + 2] / 2) * this.scales[axis];
      return clamp(middle, 0.2 * size[axis], 0.8 * size[axis]) - middle;
    });
    if (shift.some(Boolean)) this.pan(shift);
  },
};

function shownSize() {
  const { picture, stretch } = stage;
  return [picture.width * stretch[0], picture.height * stretch[1]];
}

/** Once the view rests, lay the original's pixels over the part of the preview that it shows. */
async function sharpen(signal) {
  const { picture, visible } = stage;
  const wanted = Math.min(stage.scale * devicePixelRatio, 1);
  if (wanted <= api.previewScale(picture)) return;
  await Promise.allSettled([pause(120), decoded]);
  const fine = element("img", { id: "fine", alt: "", draggable: false });
  const url = api.regionUrl(picture, visible, wanted * longerSide(visible, stage.stretch));
  if (await load(fine, url, signal)) $("fine").replaceWith(place(fine, visible, wholeOf(picture)));
}

new ResizeObserver(() => {
  const whole = stage.picture && String(stage.visible) === String(wholeOf(stage.picture));
  if (whole || !size[0]) return stage.fit();
  size = [$("stage").clientWidth, $("stage").clientHeight];
  stage.zoom(1);
}).observe($("stage"));

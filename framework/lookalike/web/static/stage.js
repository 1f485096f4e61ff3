// The picture that the user draws on: how sharply it is shown, and where the box is.

import * as api from "./api.js";
import { clamp, longerSide, stretchOf, wholeOf } from "./boxes.js";
import { $, element, place } from "./dom.js";
import { load, pause, successor } from "./tasks.js";
import { Viewport } from "./viewport.js";

const nextPicture = successor();
const nextView = successor();

let decoded;

class Stage extends Viewport {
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
  }

  setBox(box) {
    this.box = box;
    $("box").hidden = !box;
    $("numbers").textContent = box ? `${box[0]}, ${box[1]} · ${box[2]} × ${box[3]}` : "";
    if (!box) return;
    const { width, height } = this.picture;
    place($("box"), box, wholeOf(this.picture));
    $("box").classList.toggle("large", box[2] * box[3] > 0.8 * width * height);
  }

  /** Pan so that the middle of the box is in view. */
  followBox() {
    const { corner, size } = this;
    const shift = [0, 1].map((axis) => {
      const middle = corner[axis] + (this.box[axis] + this.box[axis + 2] / 2) * this.scales[axis];
      return clamp(middle, 0.2 * size[axis], 0.8 * size[axis]) - middle;
    });
    if (shift.some(Boolean)) this.pan(shift);
  }
}

export const stage = new Stage([$("stage")], () => sharpen(nextView()));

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

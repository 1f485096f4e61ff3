// Which part of a picture is in view, and the wheel, drags and pinches that change it.

import { between, clamp, wholeOf } from "./boxes.js";

const MARGIN = 14; // keeps the grips of a box at the picture's edge within reach
const CLOSEST = 8; // screen pixels to one of the picture's

export const pointOf = (event) => [event.clientX, event.clientY];
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];

export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
export const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 };

export class Viewport {
  picture = null;
  box = null;
  scale = 1;
  stretch = [1, 1];
  size = [0, 0];
  corner = [0, 0];
  pointers = new Map();
  /** While it is set, a lone pointer is not the view's. */
  isDrawing = false;

  /** The panes have one size and show one view, each on its first child. */
  constructor(panes, onMove) {
    Object.assign(this, { panes, onMove });
    for (const pane of panes) this.#listen(pane);
    new ResizeObserver(() => {
      const whole = this.picture && String(this.visible) === String(wholeOf(this.picture));
      if (whole || !this.size[0]) return this.fit();
      this.#measure();
      this.zoom(1);
    }).observe(panes[0]);
  }

  /** Screen pixels to one of the picture's, across and down. */
  get scales() {
    return this.stretch.map((factor) => factor * this.scale);
  }

  get visible() {
    return between(this.#inPicture([0, 0]), this.#inPicture(this.size), this.picture);
  }

  /** Where a point of the window is in the picture. */
  locate(point, pane = this.panes[0]) {
    const { left, top } = pane.getBoundingClientRect();
    return this.#inPicture(minus(point, [left, top]));
  }

  fit() {
    this.#measure();
    this.zoom(0);
  }

  /** Zoom about a point of the picture: by default the middle of the box, or of the view. */
  zoom(factor, about) {
    if (!this.picture || !this.size[0]) return;
    const [x, y, across, down] = (factor && this.box) || this.visible;
    const [point, before] = [about ?? [x + across / 2, y + down / 2], this.scale];
    const room = this.#sides.map((side, axis) => (this.size[axis] - 2 * MARGIN) / side);
    const least = Math.min(...room);
    this.scale = clamp(before * factor, least, Math.max(2 * least, CLOSEST));
    this.pan(point.map((value, axis) => value * this.stretch[axis] * (before - this.scale)));
  }

  /** Move the picture by screen pixels, as far as it will go. */
  pan(shift) {
    const sides = this.#sides.map((side) => side * this.scale);
    this.corner = sides.map((side, axis) => {
      const spare = this.size[axis] - side;
      if (spare >= 2 * MARGIN - 1) return spare / 2;
      return clamp(this.corner[axis] + shift[axis], spare - MARGIN, MARGIN);
    });
    const [left, top, width, height] = [...this.corner, ...sides].map((value) => `${value}px`);
    for (const pane of this.panes) {
      Object.assign(pane.firstElementChild.style, { left, top, width, height });
    }
    this.onMove();
  }

  get #sides() {
    return [this.picture.width * this.stretch[0], this.picture.height * this.stretch[1]];
  }

  #inPicture(point) {
    return minus(point, this.corner).map((value, axis) => value / this.scales[axis]);
  }

  #measure() {
    this.size = [this.panes[0].clientWidth, this.panes[0].clientHeight];
  }

  #listen(pane) {
    pane.addEventListener("pointerdown", (event) => {
      if (!this.picture) return;
      getSelection().removeAllRanges();
      pane.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, pointOf(event));
    });
    pane.addEventListener("pointermove", (event) => {
      const [before, now] = [this.pointers.get(event.pointerId), pointOf(event)];
      if (!before || !this.picture) return;
      const other = [...this.pointers.values()].find((point) => point !== before);
      this.pointers.set(event.pointerId, now);
      if (other) {
        const factor = Math.hypot(...minus(now, other)) / (Math.hypot(...minus(before, other)) || 1);
        const middle = before.map((value, axis) => (value + other[axis]) / 2);
        this.zoom(factor, this.locate(middle, pane));
        this.pan(minus(now, before).map((distance) => distance / 2));
      } else if (!this.isDrawing) this.pan(minus(now, before));
    });
    for (const type of ["pointerup", "pointercancel"]) {
      pane.addEventListener(type, ({ pointerId }) => this.pointers.delete(pointerId));
    }
    const turn = (event) => {
      event.preventDefault();
      // A touchpad's pinch arrives as small steps with Ctrl held.
      const step = event.deltaY * (event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.002);
      this.zoom(Math.exp(-step), this.locate(pointOf(event), pane));
    };
    pane.addEventListener("wheel", turn, { passive: false });
    pane.addEventListener("contextmenu", (event) => event.preventDefault());
  }
}

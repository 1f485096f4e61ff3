// Arithmetic on boxes: [x, y, width, height], in pixels of the upright original.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const wholeOf = ({ width, height }) => [0, 0, width, height];

/** The box of whole pixels, inside the picture, that has these opposite corners. */
export function between([x0, y0], [x1, y1], { width, height }) {
  const span = (a, b, limit) => {
    const start = clamp(Math.round(Math.min(a, b)), 0, limit - 1);
    return [start, clamp(Math.round(Math.max(a, b)), start + 1, limit) - start];
  };
  const [[x, across], [y, down]] = [span(x0, x1, width), span(y0, y1, height)];
  return [x, y, across, down];
}

export const clipped = ([x, y, width, height], picture) =>
  between([x, y], [x + width, y + height], picture);

export const moved = ([x, y, width, height], [dx, dy], picture) => [
  clamp(Math.round(x + dx), 0, picture.width - width),
  clamp(Math.round(y + dy), 0, picture.height - height),
  width,
  height,
];

/** The box with the edges that a grip names, such as "ne", moved. */
export function resized([x, y, width, height], grip, [dx, dy], picture) {
  const by = (edge, distance) => (grip.includes(edge) ? distance : 0);
  const first = [x + by("w", dx), y + by("n", dy)];
  return between(first, [x + width + by("e", dx), y + height + by("s", dy)], picture);
}

/**
 * The factors, across and down, by which a picture's preview was stretched to make its pixels
 * square. A fax's are not.
 */
export function stretchOf({ width, height }, { naturalWidth: across, naturalHeight: down }) {
  const aspect = across / width / (down / height);
  const isRounding = Math.abs(aspect - 1) < 1 / Math.min(across, down);
  return isRounding ? [1, 1] : [Math.max(aspect, 1), Math.max(1 / aspect, 1)];
}

export const longerSide = (box, stretch) => Math.max(box[2] * stretch[0], box[3] * stretch[1]);

/** What looks a square round a box and a little of its surroundings, in the picture if it fits. */
export function squareRound(box, picture, stretch) {
  const limits = [picture.width, picture.height];
  const longer = longerSide(box, stretch);
  const room = Math.min(limits[0] * stretch[0], limits[1] * stretch[1]);
  const side = clamp(room, longer, 1.3 * longer);
  const sides = stretch.map((factor) => side / factor);
  const starts = sides.map((length, axis) => {
    const spare = limits[axis] - length;
    return spare < 0 ? spare / 2 : clamp(box[axis] + (box[axis + 2] - length) / 2, 0, spare);
  });
  return [...starts, ...sides];
}

/** Intersection over union. */
export function overlap(a, b) {
  const shared = (at) =>
    Math.max(Math.min(a[at] + a[at + 2], b[at] + b[at + 2]) - Math.max(a[at], b[at]), 0);
  const both = shared(0) * shared(1);
  return both / (a[2] * a[3] + b[2] * b[3] - both);
}

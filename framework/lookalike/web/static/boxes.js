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

/** The square round a box and a little of its surroundings, inside the picture where it fits. */
export function squareRound([x, y, width, height], picture) {
  const longer = Math.max(width, height);
  const side = clamp(Math.min(picture.width, picture.height), longer, 1.3 * longer);
  const start = (middle, limit) =>
    side > limit ? (limit - side) / 2 : clamp(middle - side / 2, 0, limit - side);
  return [start(x + width / 2, picture.width), start(y + height / 2, picture.height), side, side];
}

/** Intersection over union. */
export function overlap(a, b) {
  const shared = (at) =>
    Math.max(Math.min(a[at] + a[at + 2], b[at] + b[at + 2]) - Math.max(a[at], b[at]), 0);
  const both = shared(0) * shared(1);
  return both / (a[2] * a[3] + b[2] * b[3] - both);
}

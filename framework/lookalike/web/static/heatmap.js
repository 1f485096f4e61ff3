// Draw what each cell of the template added to a score, to lie over a crop.

import { element, place } from "./dom.js";

/** The cells face the way the query does, so they are mirrored and turned as the hit is. */
export function heatMap({ cells, extent }, { match, area, stretch }) {
  const { box, mirrored = false, angle = 0 } = match;
  const [rows, columns] = [cells.length, cells[0].length];
  const canvas = element("canvas", { className: "placed", width: columns, height: rows });
  const [pen, style] = [canvas.getContext("2d"), getComputedStyle(document.body)];
  const strongest = Math.max(...cells.flat().map(Math.abs)) || 1;
  cells.forEach((row, y) =>
    row.forEach((value, x) => {
      pen.fillStyle = style.getPropertyValue(value > 0 ? "--accent" : "--against");
      pen.globalAlpha = (0.85 * Math.abs(value)) / strongest;
      pen.fillRect(x, y, 1, 1);
    }),
  );
  const [cos, sin] = [Math.cos, Math.sin].map((of) => Math.abs(of((angle * Math.PI) / 180)));
  const turnedArea = (extent[1] * cos + extent[0] * sin) * (extent[1] * sin + extent[0] * cos);
  const cell = Math.sqrt((box[2] * stretch[0] * box[3] * stretch[1]) / turnedArea);
  const [width, height] = [(columns * cell) / stretch[0], (rows * cell) / stretch[1]];
  canvas.style.transform = `rotate(${-angle}deg) scaleX(${mirrored ? -1 : 1})`;
  const [x, y] = [box[0] + (box[2] - width) / 2, box[1] + (box[3] - height) / 2];
  return place(canvas, [x, y, width, height], area);
}

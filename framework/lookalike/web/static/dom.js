// Make and find elements. Text only ever becomes text nodes, so a file's name is never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

/** Position an element as a box, within a parent that shows the area `within`. */
export function place(node, [x, y, width, height], within) {
  node.style.left = `${(100 * (x - within[0])) / within[2]}%`;
  node.style.top = `${(100 * (y - within[1])) / within[3]}%`;
  node.style.width = `${(100 * width) / within[2]}%`;
  node.style.height = `${(100 * height) / within[3]}%`;
  return node;
}

// Make and find elements. Text only ever becomes text nodes, so a file's name is never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const icon = (name) => svgElement("svg", {}, svgElement("use", { href: `#i-${name}` }));

/** Position an element as a box, within a parent that shows the area `within`. */
export function place(node, [x, y, width, height], within) {
  node.style.left = `${(100 * (x - within[0])) / within[2]}%`;
  node.style.top = `${(100 * (y - within[1])) / within[3]}%`;
  node.style.width = `${(100 * width) / within[2]}%`;
  node.style.height = `${(100 * height) / within[3]}%`;
  return node;
}

// Describes elements, and brings the page in line with a description by changing as little as it can.
// A string always becomes a text node, and the page's policy refuses markup from strings.

export const $ = (selector) => document.querySelector(selector);

const SVG = "http://www.w3.org/2000/svg";
const isPresent = (child) => child != null && child !== false && child !== "";
const flattened = (children) => [children].flat(Infinity).filter(isPresent);

class Description {
  constructor(name, attributes, children) {
    [this.tag, ...this.classes] = name.split(".");
    Object.assign(this, { name, attributes, children: flattened(children) });
  }
}

/**
 * Describes an element, as in `h("p.faint", {id}, "text")`. The attributes may be left out.
 * `key` tells siblings apart. A child may also be a real node, such as a form, which is then left as it is.
 */
export function h(name, ...rest) {
  return new Description(name, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

/** Makes a real element. */
export function build(description) {
  const element = document.createElement(description.tag);
  patchElement(element, description, null);
  return element;
}

const keys = new WeakMap();
const given = new WeakMap();

/**
 * Makes these the children of `parent`. `inUse` has the elements that are `pointed` at and `focused`.
 *
 * A parent with `data-list` keeps a row that holds either, and marks it `gone` if it is no longer wanted. While a
 * row is pointed at, no row moves: new ones go last in a "queue", and are held back in any other list.
 */
export function patch(parent, children, inUse = null) {
  const before = new Map([...parent.childNodes].map((node) => [keys.get(node) ?? node, node]));
  const counts = new Map();
  let wanted = flattened(children).map((child) => {
    if (child instanceof Node) return child;
    const key = keyOf(child, counts);
    const node = before.get(key) ?? create(child, parent);
    keys.set(node, key);
    if (child instanceof Description) patchElement(node, child, inUse);
    else if (node.data !== String(child)) node.data = child;
    return node;
  });
  if (parent.hasAttribute("data-list")) wanted = steadied(parent, wanted, inUse ?? {});
  arrange(parent, wanted);
}

function keyOf(child, counts) {
  const kind = child instanceof Description ? `${child.name} ${child.attributes.key ?? ""}` : "text";
  counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return `${counts.get(kind)} ${kind}`;
}

function create(child, parent) {
  if (!(child instanceof Description)) return document.createTextNode("");
  if (child.tag === "svg" || parent.namespaceURI === SVG) return document.createElementNS(SVG, child.tag);
  return document.createElement(child.tag);
}

function patchElement(element, { classes, attributes, children }, inUse) {
  const { key, ...now } = { ...attributes, class: [...classes, attributes.class].filter(Boolean).join(" ") || null };
  const before = given.get(element) ?? {};
  given.set(element, now);
  patchAttributes(element, before, now);
  patch(element, children, inUse);
  // A select can take its value only once it has its options. What is being typed is never overwritten.
  if ("value" in now && now.value !== before.value && element !== document.activeElement) element.value = now.value;
}

function patchAttributes(element, before, now) {
  for (const name of new Set([...Object.keys(before), ...Object.keys(now)])) {
    const value = now[name];
    if (value === before[name] || name === "value") continue;
    if (name.startsWith("on")) element[name] = value || null;
    else if (name === "style") Object.assign(element.style, value);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

function steadied(list, wanted, { pointed, focused }) {
  const present = [...list.children];
  const stillWanted = new Set(wanted);
  const isQueue = list.dataset.list === "queue";
  const pointedAt = present.findIndex((row) => pointed && row.contains(pointed));
  let rows = [...wanted];
  if (pointedAt >= 0) {
    const fixed = isQueue ? present.slice(0, pointedAt + 1) : present;
    rows = isQueue ? [...new Set([...fixed, ...wanted])] : fixed;
  }
  const focusedAt = present.findIndex((row) => focused && row.contains(focused));
  if (focusedAt >= 0 && !rows.includes(present[focusedAt])) rows.splice(focusedAt, 0, present[focusedAt]);
  for (const row of rows) row.toggleAttribute("data-gone", !stillWanted.has(row));
  list.toggleAttribute("data-held", pointedAt >= 0 && !isQueue && wanted.some((row, index) => row !== rows[index]));
  return rows;
}

function arrange(parent, wanted) {
  const staying = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving a node would take the focus from it, so the others are moved around it.
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

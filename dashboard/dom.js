/** Builds and updates the page. A string only ever becomes a text node or an attribute's value, never markup. */
const SVG_TAGS = new Set(['svg', 'g', 'rect', 'line', 'title']);

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element. `key` gives it an identity from one `render` to the next. Empty children are left out. */
export function h(tag, { onclick, key, ...attributes }, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries({ ...attributes, 'data-key': key })) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.onclick = onclick ?? null;
  element.append(...present(children));
  return element;
}

/** Changes only what differs, so that focus, selection and scrolling outlive an update. */
export function render(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  patchChildren(parent, [...h('div', {}, children).childNodes]);
  if (hadFocus && document.activeElement !== focused) {
    (focused.isConnected ? focused : parent).focus({ preventScroll: true });
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function patchChildren(parent, wanted) {
  const unused = [...parent.childNodes];
  const nodes = wanted.map((fresh) => {
    const index = unused.findIndex((node) => identity(node) === identity(fresh));
    return index < 0 ? fresh : patch(unused.splice(index, 1)[0], fresh);
  });
  for (const node of unused) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patch(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.textContent !== fresh.textContent) node.textContent = fresh.textContent;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.onclick = fresh.onclick;
  patchChildren(node, [...fresh.childNodes]);
  return node;
}

// Elements are built from nodes and never from markup, so any string is text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== undefined && child !== null && child !== false) element.append(child);
  }
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Makes the children of `shown` like those of `wanted`. Nodes stay where they can,
// so a refresh keeps the focus, the scroll and what was opened.
export function update(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, i) => {
    const old = shown.childNodes[i];
    if (!old) shown.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old.nodeType !== Node.TEXT_NODE) updateElement(old, child);
    else if (old.data !== child.data) old.data = child.data;
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function updateElement(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLInputElement && shown.value !== wanted.value) shown.value = wanted.value;
  update(shown, wanted);
}

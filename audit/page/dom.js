// Builds elements. All text enters the page through `fill`, as text and with nothing unseen in it.

const TONES = new Map([
  ["allow", "good"], ["observe", "warn"], ["deny", "bad"],
  ["low", "quiet"], ["medium", "warn"], ["high", "bad"],
]);

function byId(id) {
  return document.getElementById(id);
}

function fill(parent, ...children) {
  const nodes = children.flat().filter(Boolean);
  parent.replaceChildren(...nodes.map((node) => (node instanceof Node ? node : visible(node))));
  return parent;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  return fill(made, ...children);
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

function badge(word) {
  return element("span", word && `badge ${TONES.get(word) ?? "quiet"}`, word);
}

function definitions(pairs) {
  return pairs.map(([term, value, className]) =>
    element("div", "", element("dt", "", term), element("dd", className, value)));
}

function percent(part, whole) {
  return `${whole ? (100 * part) / whole : 0}%`;
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

// Builds elements and keeps them up to date. A string only ever becomes text, never markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "rect", "line", "circle"]);
const SHOWN_ATTRIBUTES = new Set(["title", "aria-label"]);
// Controls, and what draws nothing or turns the direction of the text around it. Emoji need U+FE0F.
const UNRULY = /(?![\t\n\ufe0f])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export function plain(value) {
  return String(value).replace(UNRULY, (c) => {
    const code = c.codePointAt(0).toString(16);
    return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/** h("td.number", {title: "..."}, ...children). The attributes are optional; false and null are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, SHOWN_ATTRIBUTES.has(name) ? plain(value) : value);
  }
  element.append(...nodes(rest));
  return element;
}

/** Makes `parent` hold `content`, changing only what differs, so that focus and selection survive. */
export function show(parent, ...content) {
  patchChildren(parent, nodes(content));
}

/** A heading is "Title" or "Title.class". */
export function table(headings, rows) {
  const cells = headings.map((heading) => {
    const [title, kind = ""] = heading.split(".");
    return h(`th.${kind}`, { scope: "col" }, title);
  });
  return h("table", h("thead", h("tr", cells)), h("tbody", rows));
}

/** A button that opens the explanation of something, named as an event names its subject. */
export function whyButton({ kind, namespace, name, uid }, ...label) {
  const subject = JSON.stringify({ kind, namespace, name, uid });
  return h("button.name", { type: "button", "data-why": subject, "aria-haspopup": "dialog" }, label);
}

export function note(...content) {
  return h("p.note", content);
}

function nodes(content) {
  return content
    .flat(Infinity)
    .filter((item) => item || item === 0)
    .map((item) => (item instanceof Node ? item : document.createTextNode(plain(item))));
}

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const children = wanted.map((fresh) => {
    const old = spare.get(kindOf(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const left of [...spare.values()].flat()) left.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (document.activeElement !== focused) focused?.focus({ preventScroll: true }); // moving drops the focus
}

function kindOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

/** Only the stretch that differs, or an age that ticks would take the whole selection with it. */
function replaceText(node, text) {
  const old = node.data;
  const most = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === text[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) {
    replaceText(old, fresh.data);
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patchChildren(old, [...fresh.childNodes]);
  return old;
}

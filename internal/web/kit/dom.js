// Builds the page from plain descriptions, and changes only what differs, so
// that scrolling, focus and selections survive each update. Strings become text
// nodes and attribute values; nothing is ever parsed as HTML.

const svgTags = new Set(['svg', 'path', 'circle', 'rect', 'g', 'text']);

// h describes an element. `key` identifies it among its siblings, `vars` sets
// CSS variables, `onclick` and the like take functions, and
// children that are false, null or undefined are left out.
export function h(tag, attrs, ...children) {
  return {tag, attrs, children: children.flat(Infinity).filter(child => child != null && child !== false)};
}

// render makes the children of parent match the descriptions.
export function render(parent, ...children) {
  patchChildren(parent, h('', {}, children).children);
}

// keepingPlace calls change, and then scrolls so that the first of the candidates on the screen is where it was.
export function keepingPlace(candidates, change) {
  const top = element => element.getBoundingClientRect().top;
  const covered = document.querySelector('header').offsetHeight;
  const anchor = scrollY > 0 && [...candidates].find(element => element.offsetParent && top(element) >= covered);
  const before = anchor && top(anchor);
  change();
  if (!anchor || !anchor.offsetParent || before > innerHeight) return;
  const moved = top(anchor) - before;
  if (Math.abs(moved) >= 1) scrollBy(0, moved);
}

export const byID = id => document.getElementById(id);

function patchChildren(parent, children) {
  const old = new Map();
  for (const node of [...parent.childNodes]) {
    // Of siblings that share a key, only one can be used again.
    if (old.has(node.slot_)) node.remove();
    else old.set(node.slot_, node);
  }
  const nodes = children.map((child, i) => {
    const slot = child.tag ? `${child.tag} ${child.attrs.key === undefined ? i : '=' + child.attrs.key}` : i;
    const node = old.get(slot) ?? create(child);
    old.delete(slot);
    node.slot_ = slot;
    patch(node, child);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({tag}) {
  if (!tag) return document.createTextNode('');
  return svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function patch(node, child) {
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const was = node.attrs_ ?? {};
  for (const name in {...was, ...child.attrs}) {
    const value = child.attrs[name];
    if (value === was[name] || name === 'key') continue;
    if (name === 'vars') for (const v in value) node.style.setProperty('--' + v, value[v]);
    else if (name.startsWith('on')) node[name] = value;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.attrs_ = child.attrs;
  patchChildren(node, child.children);
}

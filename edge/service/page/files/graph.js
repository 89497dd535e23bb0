// The rule graph. Chains run along lanes: rows on a wide screen, columns on a narrow one.
import {h} from './dom.js';
import {number} from './parts.js';

// links joins the relations that lead from one node to the same other.
function links(n) {
  const labels = new Map();
  for (const e of n.edges ?? []) labels.set(e.to, [labels.get(e.to), e.relation].filter(Boolean).join(', '));
  return [...labels].map(([to, label]) => ({from: n.id, to, label}));
}

// place gives each node a lane and a step along it. A root chain starts a lane,
// and the chains that it leads to share the next, as near to their callers as there is room.
function place(nodes) {
  const chains = new Map(), chainOf = new Map(), places = new Map(), ends = [];
  for (const n of nodes) {
    const key = n.chain ? 'chain ' + n.chain : n.id;
    if (!chains.has(key)) chains.set(key, []);
    chains.get(key).push(n);
    chainOf.set(n.id, chains.get(key));
  }
  const isRoot = chain => chain.some(n => n.root);
  for (const first of [...chains.values()].sort((a, b) => isRoot(b) - isRoot(a))) {
    const waiting = [{chain: first, lane: ends.length, near: 0}];
    for (const {chain, lane, near} of waiting) {
      if (places.has(chain[0].id)) continue;
      let step = Math.max(near, ends[lane] ?? 0);
      for (const n of chain) {
        places.set(n.id, {lane, step});
        for (const {to} of links(n)) waiting.push({chain: chainOf.get(to), lane: lane + 1, near: step});
        ends[lane] = ++step;
      }
    }
  }
  return places;
}

// A frame turns (along, across) into (x, y).
function frame(narrow) {
  const [width, height] = narrow ? [134, 136] : [204, 104];
  return narrow
    ? {width, height, length: height, breadth: width, stepGap: 28, laneGap: 64, lift: 11, xy: (along, across) => [across, along]}
    : {width, height, length: width, breadth: height, stepGap: 40, laneGap: 64, lift: 0, xy: (along, across) => [along, across]};
}

const corner = (f, p) => [p.step * (f.length + f.stepGap), p.lane * (f.breadth + f.laneGap)];

// route keeps to the gaps, so that no arrow passes behind a node. nth counts the arrows into the same node.
function route(f, from, to, nth) {
  const [a0, c0] = corner(f, from), [a1, c1] = corner(f, to);
  const start = a0 + f.length / 2, end = a1 + f.length * (0.5 + [0, 0.3, -0.3][nth % 3]);
  // Neighbouring nodes use different tracks of the gap between lanes.
  const track = 7 + 5 * (from.step % 2), out = c0 + f.breadth + track, side = a1 - f.stepGap / 2 + 6;
  const [before, arrival] = to.lane > from.lane ? [c1 - f.laneGap + track, c1 - 2] : [c1 + f.breadth + f.laneGap - track, c1 + f.breadth + 2];
  const direct = to.lane === from.lane || to.lane === from.lane + 1;
  const middle = direct ? [[start, before]] : [[start, out], [side, out], [side, before]];
  return [[start, c0 + f.breadth], ...middle, [end, before], [end, arrival]];
}

function arrow(f, from, to, label, nth) {
  const [along, across] = corner(f, from), middle = across + f.breadth / 2;
  const points = (label ? route(f, from, to, nth) : [[along + f.length, middle], [along + f.length + f.stepGap - 2, middle]]).map(p => f.xy(...p));
  const [[x0, y0], [x, y]] = points.slice(-2), [dx, dy] = [Math.sign(x - x0), Math.sign(y - y0)];
  const head = `M${x - 6 * dx - 4 * dy} ${y - 6 * dy - 4 * dx}L${x} ${y}L${x - 6 * dx + 4 * dy} ${y - 6 * dy + 4 * dx}`;
  return [h('path', {class: label && 'named', d: 'M' + points.join('L') + head}), label && h('text', {x: x - 26 * dx, y: y - 26 * dy - f.lift}, label)];
}

function arrows(f, places, nodes) {
  const entered = new Map(), drawn = nodes.flatMap(links).map(({from, to, label}) => {
    const nth = entered.get(to) ?? 0;
    entered.set(to, label ? nth + 1 : nth);
    return arrow(f, places.get(from), places.get(to), label, nth);
  });
  return [drawn.map(([path]) => path), drawn.map(([, text]) => text || null)];
}

function box(f, p, n) {
  const [x, y] = f.xy(...corner(f, p));
  if (!n.chain) return h('div', {key: n.id, class: 'node end', vars: {x, y}}, h('h3', {}, n.kind));
  const summary = [n.summary, n.for && 'for ' + n.for.join(', ')].filter(Boolean).join('\n');
  return h('div', {key: n.id, class: n.failing ? 'node warning' : 'node', 'data-node': n.id, vars: {x, y}, title: [summary, n.last_error].filter(Boolean).join('\n')},
    h('div', {class: 'top'}, h('h3', {}, n.kind), h('span', {class: 'sub'}, n.id)),
    h('p', {class: 'summary'}, n.failing ? n.last_error : summary),
    h('p', {class: 'counts'}, h('b', {}, number(n.messages)), ' in',
      n.failures > 0 && h('span', {class: 'failed'}, ` · ${number(n.failures)} failed`),
      n.dropped && ` · ${number(n.dropped)} dropped`, n.waiting && ` · ${number(n.waiting)} waiting`));
}

export function graph(nodes, narrow) {
  if (!nodes?.length) return [];
  const f = frame(narrow), places = place(nodes), all = [...places.values()];
  const last = {step: Math.max(...all.map(p => p.step)), lane: Math.max(...all.map(p => p.lane))}, [along, across] = corner(f, last);
  const leavesLastLane = nodes.some(n => places.get(n.id).lane === last.lane && n.edges?.some(e => e.relation));
  const [width, height] = f.xy(along + f.length, across + f.breadth + (leavesLastLane ? f.laneGap : 0));
  return [
    h('div', {class: 'heading'}, h('h2', {}, 'Rules')),
    h('div', {class: 'card scroll', tabindex: 0},
      h('div', {class: 'graph', vars: {width, height, 'node-width': f.width, 'node-height': f.height}},
        h('svg', {width, height, 'aria-hidden': 'true'}, arrows(f, places, nodes)),
        nodes.map(n => box(f, places.get(n.id), n)))),
  ];
}

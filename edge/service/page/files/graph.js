// The rule graph, as one column that fits any screen. Each named way out of a node is a row of its own,
// and its arrow runs from that row, down the margin, to its target. What has been taken is solid.
import {h} from './kit/dom.js';
import {ago, alarmTone, badge, count, number} from './kit/parts.js';

const exitsOf = n => n.edges?.filter(e => e.relation) ?? [];

// rowsOf lists the rows of the grid: a chain's name, a node, one of its exits, or the way to the next node.
function rowsOf(nodes) {
  const rows = [];
  let chain;
  for (const node of nodes.filter(n => n.chain)) {
    if (node.chain !== chain) rows.push({type: 'chain', node});
    chain = node.chain;
    rows.push({type: 'node', node});
    for (const edge of exitsOf(node)) rows.push({type: 'exit', node, edge});
    const onward = node.edges?.find(e => !e.relation);
    if (onward) rows.push({type: 'then', node, edge: onward});
  }
  return rows;
}

// arrowsOf gives each arrow a lane in the margin that no other uses over the same rows. Short ones come innermost.
function arrowsOf(rows) {
  const rowOf = new Map(rows.flatMap((row, i) => row.type === 'node' ? [[row.node.id, i]] : []));
  const arrows = rows.flatMap((row, from) => {
    const to = row.type === 'exit' ? rowOf.get(row.edge.to) : undefined;
    return to === undefined ? [] : [{...row, top: Math.min(from, to), bottom: Math.max(from, to), up: to < from}];
  });
  const lanes = [];
  for (const arrow of arrows.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    const apart = other => other.bottom < arrow.top || other.top > arrow.bottom;
    const free = lanes.findIndex(lane => lane.every(apart));
    arrow.lane = free < 0 ? lanes.push([]) - 1 : free;
    lanes[arrow.lane].push(arrow);
  }
  return {arrows, lanes: lanes.length};
}

function nodeRow(n, vars) {
  const tone = n.alarms ? alarmTone(n.severity) : n.failing ? 'warning' : '';
  const summary = [n.summary, n.for && 'for ' + n.for.join(', ')].filter(Boolean).join('\n');
  return h('div', {class: `node ${tone}${exitsOf(n).length > 0 ? ' has-exits' : ''}`, 'data-node': n.id, vars},
    h('div', {class: 'top'},
      h('h3', {}, n.kind, ' ', h('span', {class: 'sub'}, n.id)),
      h('p', {class: 'counts'}, h('b', {}, number(n.messages)), ' in',
        n.failures > 0 && h('span', {class: 'failed'}, ` · ${number(n.failures)} failed`),
        n.dropped && ` · ${number(n.dropped)} dropped`,
        n.waiting && ` · ${number(n.waiting)} waiting`)),
    h('p', {class: 'summary'}, summary),
    n.failing && h('p', {class: 'summary failed'}, n.last_error),
    n.alarms && badge(tone, `${n.severity}: ${count(n.alarms, 'alarm')} active`));
}

function goTo(id) {
  document.querySelector(`[data-node="${CSS.escape(id)}"]`)?.scrollIntoView({block: 'center'});
}

function exitRow({node, edge}, vars) {
  const classes = ['exit', edge.messages && 'taken', edge === exitsOf(node).at(-1) && 'last'];
  return h('div', {class: classes.filter(Boolean).join(' '), 'data-from': node.id, 'data-relation': edge.relation, vars},
    h('button', {type: 'button', onclick: () => goTo(edge.to)}, h('b', {}, edge.relation), ' → ', edge.to),
    h('span', {class: 'counts'}, edge.messages ? `${count(edge.messages, 'time')}, ${ago(edge.last_age_s)}` : 'not taken'));
}

// thenRow runs past the exits, so that it is seen to leave the node itself.
const thenRow = ({node, edge}, i) => h('div',
  {class: edge.messages ? 'then taken' : 'then', vars: {at: i + 1 - exitsOf(node).length, until: i + 2}});

function drawRow(row, i) {
  const vars = {at: i + 1};
  switch (row.type) {
    case 'chain': return h('h2', {class: 'chain', vars}, row.node.chain, row.node.root && ' · messages start here');
    case 'node': return nodeRow(row.node, vars);
    case 'exit': return exitRow(row, vars);
    default: return thenRow(row, i);
  }
}

const drawArrow = ({node, edge, top, bottom, lane, up}) => h('div', {
  class: ['arrow', up && 'up', edge.messages && 'taken'].filter(Boolean).join(' '),
  'data-from': node.id,
  'data-relation': edge.relation,
  'data-to': edge.to,
  vars: {at: top + 1, until: bottom + 1, lane: lane + 1},
});

export function graph(nodes) {
  if (!nodes?.length) return h('p', {class: 'card empty'}, 'There are no rules, so every reading goes to the buffer as it is.');
  const rows = rowsOf(nodes);
  const {arrows, lanes} = arrowsOf(rows);
  return h('div', {class: 'graph', vars: {tracks: lanes}}, rows.map(drawRow), arrows.map(drawArrow));
}

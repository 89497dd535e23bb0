// The progress of roll-outs.
import {h} from './kit/dom.js';
import {ago, badge, note, number, prose} from './kit/parts.js';
import {linkTo} from './place.js';
import {ageOf} from './words.js';

const tones = {running: 'busy', undoing: 'busy', waiting: 'idle', paused: 'warning', halted: 'fault', done: 'ok'};

// The parts of a bar, from the left. Each is a count of gateways in the roll-out.
const parts = [
  {field: 'done', tone: 'ok', name: 'current'},
  {field: 'drifted', tone: 'warning', name: 'drifted'},
  {field: 'failed', tone: 'fault', name: 'failed'},
  {field: 'trying', tone: 'busy', name: 'trying'},
  {field: 'waiting', tone: 'rest', name: 'waiting'},
];

const isOver = r => ['done', 'undone', 'replaced'].includes(r.state);

export const toneOf = r => r.state === 'done' && r.failed > 0 ? 'warning' : tones[r.state] ?? 'idle';

// unfinished returns those of the latest roll-outs that are under way, or wait for the operator.
export const unfinished = (rollouts = []) => rollouts.slice(0, 2).filter(r => !isOver(r));

function progress(r) {
  const present = parts.filter(part => r[part.field] > 0);
  return [
    h('div', {
      class: 'progress', role: 'progressbar', 'aria-label': 'Gateways current', 'aria-valuenow': r.done, 'aria-valuemax': r.total,
    }, present.map(part => h('i', {key: part.field, class: part.tone, vars: {count: r[part.field]}}))),
    h('div', {class: 'legend'},
      present.map(part => h('span', {}, h('i', {class: 'dot ' + part.tone}), h('b', {}, number(r[part.field])), ' ', part.name)),
      h('a', {href: linkTo('gateways', {rollout: r.id})}, 'Its gateways')),
  ];
}

function card(r, now) {
  const what = [r.template, r.version && `version ${r.version}`].filter(Boolean).join(' and ');
  return h('article', {key: r.id, class: 'card rollout', 'data-rollout': r.id},
    h('div', {class: 'top'}, h('h3', {}, `Roll-out ${r.id}`), badge(toneOf(r), r.state)),
    h('p', {}, h('span', {}, what), ' to ', h('span', {}, r.selection)),
    h('p', {class: 'sub'}, `Started ${ago(ageOf(r.started, now))}`,
      ['running', 'paused', 'halted'].includes(r.state) && ` · stage ${r.stage} of ${r.stages}`),
    r.total > 0 && progress(r),
    r.reason && note(toneOf(r), r.reason));
}

export const rollouts = (list, now) => [
  h('div', {class: 'heading'}, h('h2', {}, 'Roll-outs')),
  list.length > 0 ? h('div', {class: 'cards'}, list.map(r => card(r, now)))
    : h('p', {class: 'card empty'}, prose('There has been no roll-out yet. See `tidegate-hub rollout --help`.')),
];

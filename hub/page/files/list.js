// The counts by status, and the list of gateways. The hub searches, sorts and cuts it into pages.
import {h} from './kit/dom.js';
import {ago, count, note, number, prose} from './kit/parts.js';
import {linkWith} from './place.js';
import {absence, ageOf, labelsOf, lastReading, standingBadge, statusBadge, statuses} from './words.js';

const filters = {all: {tone: 'plain', name: 'All'}, ...statuses, drift: {tone: 'warning', name: 'Drift'}};

export const tiles = (view, shown = 'all') => Object.entries(filters).map(([show, {tone, name}]) => h('a', {
  class: `tile card ${view.found[show] ? tone : 'none'}`,
  href: linkWith({show: show !== 'all' && show !== shown && show, page: 0}),
  'aria-current': show === shown && 'true',
  'data-show': show,
}, h('b', {}, number(view.found[show] ?? 0)), h('span', {}, name)));

// On a phone a figure is shown only if it is notable, and then with its name.
const figure = (name, text, notable) =>
  h('td', {class: notable ? 'number notable' : 'number', 'data-name': name}, text);

function figures(health, now) {
  if (!health) return [1, 2, 3, 4].map(() => h('td', {class: 'number'}));
  const reading = lastReading(health, now);
  const offline = health.devices_offline ? `${number(health.devices_offline)} of ${number(health.devices)}` : '0';
  return [
    figure('Last reading', reading, reading !== 'recent'),
    figure('Backlog', number(health.backlog), health.backlog >= 100),
    figure('Devices offline', offline, health.devices_offline),
    figure('Alarms', number(health.alarms), health.alarms),
  ];
}

function problem(g, now) {
  const {health, last_health: last} = g;
  if (!health) {
    return h('p', {class: 'sub'}, absence(g, now),
      last?.problem && [` Reported ${ago(ageOf(last.reported, now))}: `, h('span', {}, prose(last.problem))]);
  }
  // The text may hold ages, which are as of the report.
  const minutes = Math.floor(ageOf(health.reported, now) / 60);
  return health.problem && h('p', {}, h('span', {}, prose(health.problem)), h('span', {class: 'sub'},
    health.problems > 1 && `, and ${number(health.problems - 1)} more`, minutes > 0 && `, as of ${minutes}m ago`));
}

function config({health, rollout}) {
  const trial = health?.config_origin === 'trial' ? 'config on trial' : health?.updating && 'updating';
  if (rollout && rollout.state !== 'current') return standingBadge(rollout);
  return trial && h('span', {class: 'sub'}, trial);
}

const row = (g, now) => h('tr', {key: g.name, 'data-gateway': g.name},
  h('th', {scope: 'row'},
    h('a', {class: 'name', href: linkWith({gateway: g.name})}, h('span', {}, g.name)),
    h('div', {class: 'labels'}, labelsOf(g))),
  h('td', {class: 'status'}, statusBadge(g)),
  h('td', {class: 'problem'}, problem(g, now)),
  figures(g.health, now),
  h('td', {class: 'version'}, h('span', {}, g.version), g.health && h('code', {class: 'sub'}, g.health.config_version)),
  h('td', {class: 'standing'}, config(g)));

const table = view => h('table', {},
  h('thead', {}, h('tr', {},
    ['Gateway', 'Status', 'Worst problem'].map(name => h('th', {scope: 'col'}, name)),
    ['Last reading', 'Backlog', 'Devices offline', 'Alarms'].map(name => h('th', {scope: 'col', class: 'number'}, name)),
    ['Software, config', 'Roll-out'].map(name => h('th', {scope: 'col'}, name)))),
  h('tbody', {}, view.gateways.map(g => row(g, view.now))));

function pager(view, total) {
  const first = view.page * view.page_rows;
  const last = first + view.gateways.length;
  const step = (label, page, offered) => h('a', {class: 'button', href: offered && linkWith({page})}, label);
  return total > view.page_rows && h('nav', {class: 'pager', 'aria-label': 'Pages'},
    step('Previous', view.page - 1, first > 0),
    h('span', {class: 'sub'}, `${number(first + 1)} to ${number(last)} of ${number(total)}`),
    step('Next', view.page + 1, last < total));
}

function nothing(view) {
  if (view.search_error) return note('warning', view.search_error);
  return prose(view.fleet.all ? 'No gateway matches.' : 'There are no gateways yet. `tidegate-hub token issue NAME` admits one.');
}

export function list(view, params) {
  const total = view.found[params.show ?? 'all'] ?? 0;
  const all = view.fleet.all ?? 0;
  const heading = (total < all ? `${number(total)} of ` : '') + count(all, 'gateway');
  return [
    h('div', {class: 'heading'},
      h('h2', {}, heading, params.rollout && ` · roll-out ${params.rollout}`),
      params.rollout && h('a', {href: linkWith({rollout: 0, page: 0})}, 'Show all')),
    view.gateways.length > 0 ? h('div', {class: 'card'}, table(view)) : h('div', {class: 'card empty'}, nothing(view)),
    pager(view, total),
  ];
}

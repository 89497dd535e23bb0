// One gateway, in a dialog.
import {byID, h, render} from './kit/dom.js';
import {ago, button, count, duration, fact, moment, note, number} from './kit/parts.js';
import {linkTo, linkWith} from './place.js';
import {absence, ageOf, labelsOf, lastReading, standingBadge, statusBadge, statuses} from './words.js';

const origins = {local: 'local file', remote: 'remote', trial: 'on trial'};

const part = (title, ...content) => h('section', {key: title}, h('div', {class: 'heading'}, h('h2', {}, title)), content);

// healthFacts gives the last reading of an old report by its age, never as recent.
const healthFacts = (health, now) => h('dl', {},
  fact('Last reading', health.current ? lastReading(health, now) : ago(ageOf(health.last_reading, now))),
  fact('Backlog', count(health.backlog, 'message')),
  fact('Devices offline', `${number(health.devices_offline)} of ${number(health.devices)}`),
  fact('Active alarms', number(health.alarms)),
  fact('Config', [h('code', {}, health.config_version), ' ', h('span', {class: 'sub'}, origins[health.config_origin])]),
  fact('Reported', ago(ageOf(health.reported, now))));

function verdict(health, tone) {
  const more = health.problems > 1 && `And ${count(health.problems - 1, 'more problem')}, which the command \`status\` lists.`;
  return note(tone, health.problem || (health.current ? 'Everything is working.' : 'Everything was working.'), more);
}

function healthPart(g, now) {
  const {tone} = statuses[g.status];
  if (g.health) return [verdict(g.health, tone), healthFacts(g.health, now)];
  return [
    note(tone, absence(g, now)),
    g.last_health && h('div', {class: 'old'},
      part('Last report, out of date', verdict(g.last_health, 'idle'), healthFacts(g.last_health, now))),
  ];
}

const rolloutLink = id => h('a', {href: linkTo('gateways', {rollout: id})}, `Roll-out ${id}`);

const rolloutPart = r => part('Desired state',
  h('dl', {},
    fact('State', standingBadge(r)),
    r.config > 0 && fact('Config', rolloutLink(r.config)),
    r.software > 0 && fact('Software', [h('span', {}, r.version), ' ', rolloutLink(r.software)])),
  r.reason && note('idle', r.reason));

const connectionPart = (g, now) => part(g.online ? 'Connection' : 'Last connection',
  h('dl', {},
    fact(g.online ? 'Online for' : 'Offline since', g.online ? duration(ageOf(g.since, now)) : moment(Date.parse(g.since))),
    fact('Software', [h('span', {}, g.version), g.health?.updating && h('span', {class: 'sub'}, ' updating')]),
    fact('Address', g.address),
    fact('Hub', g.hub)));

function body(name, live) {
  const {view} = live;
  if (view?.opened !== name) return h('p', {class: 'empty'}, 'Loading…');
  const g = view.detail;
  if (!g) return h('p', {class: 'empty'}, 'There is no gateway of this name.');
  return [
    h('div', {class: 'labels'}, statusBadge(g), labelsOf(g)),
    healthPart(g, view.now),
    g.rollout && rolloutPart(g.rollout),
    g.since && connectionPart(g, view.now),
  ];
}

// drawDetail shows the gateway of that name, or closes the dialog if there is no name.
export function drawDetail(name, live) {
  const dialog = byID('detail');
  if (!name) {
    dialog.close();
    return;
  }
  const leave = () => location.replace(linkWith({gateway: ''}));
  render(dialog,
    h('div', {class: 'top'}, h('h2', {id: 'detail-name'}, name), button('Close', leave)),
    live.state === 'lost' && h('p', {key: 'lost', class: 'note fault'}, live.banner()),
    h('div', {key: 'body', class: 'body'}, body(name, live)));
  dialog.oncancel = leave;
  if (!dialog.open) dialog.showModal();
}

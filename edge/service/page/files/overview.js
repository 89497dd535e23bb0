// The top of the page: the verdict, the pipeline, and the uplinks, alarms and buses.
import {h} from './dom.js';
import {ago, badge, bytes, count, duration, icon, meter, number, percent, prose, rate} from './parts.js';

const sum = (list, of) => list.reduce((total, item) => total + (of(item) ?? 0), 0);
const recent = age => age !== undefined && age < 300;

export function headline(s) {
  const faults = s.problems.filter(p => p.level === 'fault').length, warnings = s.problems.length - faults;
  if (faults) return count(faults, 'fault') + (warnings ? ' and ' + count(warnings, 'warning') : '');
  return warnings ? 'Working, with ' + count(warnings, 'warning') : 'Everything is working';
}

const asleepText = counts => counts.asleep ? `, ${number(counts.asleep)} asleep` : '';

export const verdict = s => h('div', {class: 'verdict ' + s.health},
  icon(s.health),
  h('h2', {'aria-live': 'polite'}, headline(s)),
  s.problems.length === 0
    ? h('p', {}, `${count(s.counts.online, 'device')} online${asleepText(s.counts)} and ${count(s.uplinks.length, 'uplink')} connected.`)
    : h('ul', {}, s.problems.map(p => h('li', {}, icon(p.level), h('div', {},
      h('b', {}, p.text), p.cause && h('span', {class: 'cause'}, prose(p.cause)), p.hint && h('span', {class: 'hint'}, prose(p.hint)))))));

const stage = (name, tone, figure, unit, ...details) => h('div', {class: 'stage card ' + tone, 'data-stage': name},
  h('h3', {}, name), h('p', {class: 'figure'}, figure, ' ', h('small', {}, unit)), h('div', {class: 'details'}, details));

const flow = perSecond => h('div', {class: perSecond > 0 ? 'flow moving' : 'flow', title: 'Messages a second'}, h('span', {}, rate(perSecond)));

const line = (...text) => h('p', {}, text);

export function pipeline(s) {
  const {counts, buffer, uplinks} = s, nodes = s.rules?.filter(n => n.chain) ?? [];
  const asleep = counts.asleep ?? 0;
  const connected = uplinks.filter(u => u.state === 'connected').length;
  const lost = sum(Object.values(buffer.dropped ?? {}), n => n), failures = sum(nodes, n => n.failures);
  const bufferTone = buffer.error || buffer.full || recent(buffer.last_drop_age_s) ? 'fault'
    : uplinks.some(u => u.state === 'down' || u.drain) ? 'warning' : 'ok';
  return [
    stage('Devices', counts.offline ? 'fault' : counts.devices && counts.online + asleep === counts.devices ? 'ok' : 'warning',
      number(counts.online), `of ${number(counts.devices)} online${asleepText(counts)}`,
      line(count(sum(s.devices, d => d.points), 'point')), line(count(sum(s.devices, d => d.failures), 'failed poll'))),
    flow(s.flow.read_rate),
    stage('Queue', s.lanes.some(l => recent(l.last_drop_age_s)) ? 'fault' : 'ok', number(sum(s.lanes, l => l.length)), 'waiting',
      line(s.lanes.map(l => `${number(l.length)} ${l.name}`).join(' · ')),
      line(s.lanes.filter(l => l.dropped).map(l => `${number(l.dropped)} ${l.name}`).join(' · ') || 'none', ' dropped')),
    flow(s.flow.taken_rate),
    stage('Rules', nodes.some(n => n.failing) || counts.alarms ? 'warning' : 'ok', number(nodes.length), nodes.length === 1 ? 'node' : 'nodes',
      line(count(counts.alarms, 'active alarm')), line(count(failures, 'failure'))),
    flow(s.flow.buffered_rate),
    stage('Buffer', bufferTone, number(buffer.messages), 'waiting',
      line(`${bytes(buffer.bytes)} of ${bytes(buffer.max_bytes)}`),
      line(buffer.messages && buffer.oldest_age_s >= 1 ? 'oldest ' + duration(buffer.oldest_age_s) : 'up to date'),
      buffer.until_full_s > 0 && line('full in ' + duration(buffer.until_full_s)), lost > 0 && line(number(lost) + ' lost')),
    flow(Math.max(0, ...uplinks.map(u => u.state === 'connected' ? u.rate : 0))),
    stage('Uplinks', uplinks.some(u => u.health === 'fault') ? 'fault' : connected && uplinks.every(u => u.health === 'ok') ? 'ok' : 'warning',
      number(connected), `of ${uplinks.length} connected`,
      line(bytes(sum(uplinks, u => u.bytes_sent_today)) + ' sent today'), line(number(sum(uplinks, u => u.delivered)) + ' delivered')),
  ];
}

const panel = (title, rows, none) => h('section', {key: title, 'data-panel': title},
  h('div', {class: 'heading'}, h('h2', {}, title)),
  h('div', {class: 'card rows'}, rows.length ? rows : h('p', {class: 'empty'}, none)));

const row = (key, name, detail, aside, ...more) => h('div', {key, class: 'row'},
  h('div', {class: 'top'}, h('div', {}, h('h3', {}, name), h('p', {class: 'sub'}, detail)), aside), more);

const fact = (name, value) => h('div', {}, h('dt', {}, name), h('dd', {}, value));

const uplinkState = u => u.state === 'connected' && u.health === 'fault' ? 'not delivering' : `${u.state} ${duration(u.state_age_s)}`;

const uplink = u => row(u.name, u.name, u.url,
  badge(u.health, uplinkState(u)),
  h('dl', {}, fact('Backlog', number(u.backlog)), fact('Sent today', bytes(u.bytes_sent_today)), fact('Last delivery', ago(u.last_ack_age_s))),
  u.drain && u.health !== 'fault' && h('div', {class: 'drain'}, meter('', u.drain.done, 'Backlog sent'),
    h('p', {class: 'sub'}, `Catching up: ${percent(u.drain.done)} of ${count(u.drain.from, 'message')} sent`, u.drain.left_s && `, ${duration(u.drain.left_s)} left`)));

const alarm = a => row(JSON.stringify([a.device, a.type]), a.type,
  `${a.device}, for ${duration(a.age_s)}${a.acknowledged ? ', acknowledged' : ''}`,
  badge(['critical', 'major'].includes(a.severity) ? 'fault' : 'warning', a.severity),
  a.details && h('p', {class: 'alarm-details'}, a.details));

const bus = (b, devices) => h('div', {key: b.name, class: 'row bus', title: `${count(b.requests, 'request')}, ${number(b.failures)} failed`},
  h('div', {}, h('span', {}, b.name), ' ', h('span', {class: 'sub'}, b.devices > 1 ? count(b.devices, 'device') : devices.find(d => d.bus === b.name).name)),
  meter(b.load >= 0.9 ? 'warning' : '', b.load, 'Load of ' + b.name), h('b', {}, percent(b.load)));

function firstOf(list, limit, draw, noun) {
  const rows = list.slice(0, limit).map(draw);
  return list.length > limit ? [...rows, h('p', {class: 'row sub'}, `and ${number(list.length - limit)} ${noun}`)] : rows;
}

export function panels(s) {
  // Whole steps of load keep near-equal buses from changing places every second.
  const busiest = [...s.buses].sort((a, b) => Math.floor(10 * b.load) - Math.floor(10 * a.load));
  return [
    panel('Uplinks', s.uplinks.map(uplink), 'No uplink is configured.'),
    panel('Alarms', firstOf(s.alarms, 200, alarm, 'more'), 'No alarm is active.'),
    busiest.length > 0 && panel('Bus load', firstOf(busiest, busiest.length > 4 ? 3 : 4, b => bus(b, s.devices), 'more, none busier')),
  ];
}

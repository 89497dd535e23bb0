// The top of the page: the verdict, the pipeline, and the uplinks, alarms and buses.
import {h} from './kit/dom.js';
import {
  ago, alarmTone, badge, button, bytes, count, duration, fact, icon, meter, note, number, percent, prose, rate,
} from './kit/parts.js';

const sum = (list, of) => list.reduce((total, item) => total + (of(item) ?? 0), 0);
const recent = age => age !== undefined && age < 300;

const severeAlarms = s => s.alarms.filter(a => alarmTone(a.severity) === 'fault');

// headline puts severe alarms first. To the gateway they are warnings, since it is doing its job.
export function headline(s) {
  const faults = s.problems.filter(p => p.level === 'fault').length;
  const warnings = s.problems.length - faults;
  const alarms = ['critical', 'major']
    .map(severity => [s.alarms.filter(a => a.severity === severity).length, severity + ' alarm'])
    .filter(([n]) => n > 0)
    .map(([n, noun]) => count(n, noun));
  if (alarms.length > 0) return [...alarms, ...faults ? [count(faults, 'fault')] : []].join(' and ');
  if (faults) return count(faults, 'fault') + (warnings ? ' and ' + count(warnings, 'warning') : '');
  return warnings ? 'Working, with ' + count(warnings, 'warning') : 'Everything is working';
}

export const toneOf = s => severeAlarms(s).length > 0 ? 'fault' : s.health;

const asleepText = counts => counts.asleep ? `, ${number(counts.asleep)} asleep` : '';

const problem = p => h('li', {}, icon(p.level), h('div', {},
  h('b', {}, p.text),
  p.cause && h('span', {class: 'cause'}, prose(p.cause)),
  p.hint && h('span', {class: 'hint'}, prose(p.hint))));

const allWell = s =>
  `${count(s.counts.online, 'device')} online${asleepText(s.counts)} and ${count(s.uplinks.length, 'uplink')} connected.`;

export const verdict = s => h('div', {class: 'verdict ' + toneOf(s)},
  icon(toneOf(s)),
  h('h2', {'aria-live': 'polite'}, headline(s)),
  s.problems.length === 0 ? h('p', {}, allWell(s)) : h('ul', {}, s.problems.map(problem)));

const stage = (name, tone, figure, unit, ...details) => h('div', {class: 'stage card ' + tone, 'data-stage': name},
  h('h3', {}, name), h('p', {class: 'figure'}, figure, ' ', h('small', {}, unit)), h('div', {class: 'details'}, details));

const flow = perSecond => h('div', {class: perSecond > 0 ? 'flow moving' : 'flow', title: 'Messages a second'},
  h('span', {}, rate(perSecond)));

const line = (...text) => h('p', {}, text);

const delivering = u => u.state === 'connected' && u.health !== 'fault';

function devicesStage({counts, devices}) {
  const allThere = counts.devices > 0 && counts.online + (counts.asleep ?? 0) === counts.devices;
  return stage('Devices', counts.offline ? 'fault' : allThere ? 'ok' : 'warning',
    number(counts.online), `of ${number(counts.devices)} online${asleepText(counts)}`,
    line(count(sum(devices, d => d.points), 'point')),
    line(count(sum(devices, d => d.failures), 'failed poll')));
}

function queueStage({lanes}) {
  const dropped = lanes.filter(l => l.dropped).map(l => `${number(l.dropped)} ${l.name}`);
  return stage('Queue', lanes.some(l => recent(l.last_drop_age_s)) ? 'fault' : 'ok',
    number(sum(lanes, l => l.length)), 'waiting',
    line(lanes.map(l => `${number(l.length)} ${l.name}`).join(' · ')),
    line(dropped.join(' · ') || 'none', ' dropped'));
}

function rulesStage(s) {
  const nodes = s.rules?.filter(n => n.chain) ?? [];
  const troubled = nodes.some(n => n.failing) || s.counts.alarms > 0;
  return stage('Rules', troubled ? 'warning' : 'ok', number(nodes.length), nodes.length === 1 ? 'node' : 'nodes',
    line(count(s.counts.alarms, 'active alarm')),
    line(count(sum(nodes, n => n.failures), 'failure')));
}

function bufferStage({buffer, uplinks}) {
  const lost = sum(Object.values(buffer.dropped ?? {}), n => n);
  const losing = buffer.error || buffer.full || recent(buffer.last_drop_age_s);
  const holding = uplinks.some(u => u.health === 'fault' || u.drain);
  return stage('Buffer', losing ? 'fault' : holding ? 'warning' : 'ok', number(buffer.messages), 'waiting',
    line(`${bytes(buffer.bytes)} of ${bytes(buffer.max_bytes)}`),
    line(buffer.messages && buffer.oldest_age_s >= 1 ? 'oldest ' + duration(buffer.oldest_age_s) : 'up to date'),
    buffer.until_full_s > 0 && line('full in ' + duration(buffer.until_full_s)),
    lost > 0 && line(number(lost) + ' lost'));
}

function uplinksStage({uplinks}) {
  const allOK = uplinks.length > 0 && uplinks.every(u => u.health === 'ok');
  return stage('Uplinks', uplinks.some(u => u.health === 'fault') ? 'fault' : allOK ? 'ok' : 'warning',
    number(uplinks.filter(delivering).length), `of ${uplinks.length} working`,
    line(bytes(sum(uplinks, u => u.bytes_sent_today)) + ' sent today'),
    line(number(sum(uplinks, u => u.delivered)) + ' delivered'));
}

export const pipeline = s => [
  devicesStage(s),
  flow(s.flow.read_rate),
  queueStage(s),
  flow(s.flow.taken_rate),
  rulesStage(s),
  flow(s.flow.buffered_rate),
  bufferStage(s),
  flow(Math.max(0, ...s.uplinks.filter(delivering).map(u => u.rate))),
  uplinksStage(s),
];

const panel = (title, rows, none) => h('section', {key: title, 'data-panel': title},
  h('div', {class: 'heading'}, h('h2', {}, title)),
  h('div', {class: 'card rows'}, rows.length ? rows : h('p', {class: 'empty'}, none)));

const row = (key, name, detail, aside, ...more) => h('div', {key, class: 'row'},
  h('div', {class: 'top'}, h('div', {}, h('h3', {}, name), h('p', {class: 'sub'}, detail)), aside), more);

const uplinkState = u => u.state === 'connected' && !delivering(u) ? 'not delivering' : `${u.state} ${duration(u.state_age_s)}`;

const drain = d => h('div', {class: 'drain'}, meter('', d.done, 'Backlog sent'),
  h('p', {class: 'sub'},
    `Catching up: ${percent(d.done)} of ${count(d.from, 'message')} sent`,
    d.left_s && `, ${duration(d.left_s)} left`));

const uplink = u => row(u.name, u.name, `${u.kind} · ${u.url}`,
  badge(u.health, uplinkState(u)),
  h('dl', {},
    fact('Backlog', number(u.backlog)),
    fact('Sent today', bytes(u.bytes_sent_today)),
    fact('Last delivery', ago(u.last_ack_age_s))),
  u.linger_s >= 5 && h('p', {class: 'sub'}, `It collects messages for ${duration(u.linger_s)} before it sends them.`),
  (u.refusing || u.state === 'down') && u.last_error && note('fault', u.last_error),
  u.drain && u.health === 'ok' && drain(u.drain));

const alarm = (a, acknowledge) => row(JSON.stringify([a.device, a.type]), a.type,
  `${a.device}, for ${duration(a.age_s)}${a.acknowledged ? ', acknowledged' : ''}`,
  badge(alarmTone(a.severity), a.severity),
  a.details && h('p', {class: 'alarm-details'}, a.details),
  acknowledge && !a.acknowledged && h('div', {class: 'buttons'}, button('Acknowledge', () => acknowledge(a))));

const bus = (b, devices) => h('div',
  {key: b.name, class: 'row bus', title: `${count(b.requests, 'request')}, ${number(b.failures)} failed`},
  h('div', {}, h('span', {}, b.name), ' ',
    h('span', {class: 'sub'}, b.devices > 1 ? count(b.devices, 'device') : devices.find(d => d.bus === b.name).name)),
  meter(b.load >= 0.9 ? 'warning' : '', b.load, 'Load of ' + b.name),
  h('b', {}, percent(b.load)));

function firstOf(list, limit, draw, noun) {
  const rows = list.slice(0, limit).map(draw);
  return list.length > limit ? [...rows, h('p', {class: 'row sub'}, `and ${number(list.length - limit)} ${noun}`)] : rows;
}

// panels offers to acknowledge alarms if it is given a function for that.
export function panels(s, acknowledge) {
  // Whole steps of load keep near-equal buses from changing places every second.
  const busiest = [...s.buses].sort((a, b) => Math.floor(10 * b.load) - Math.floor(10 * a.load));
  return [
    panel('Uplinks', s.uplinks.map(uplink), 'No uplink is configured.'),
    panel('Alarms', firstOf(s.alarms, 200, a => alarm(a, acknowledge), 'more'), 'No alarm is active.'),
    busiest.length > 0 && panel('Bus load',
      firstOf(busiest, busiest.length > 4 ? 3 : 4, b => bus(b, s.devices), 'more, none busier')),
  ];
}

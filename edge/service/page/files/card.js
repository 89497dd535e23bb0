// A device's card, with its points and their plots.
import {h} from './kit/dom.js';
import {ago, alarmTone, badge, count, duration, note, number} from './kit/parts.js';

const levels = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';
// A plot that has just begun is stretched to this many samples at most.
const leastSamples = 5;
// A value longer than this takes the room of its plot.
const shortValue = 14;
// A value that is older than this many seconds shows its age.
const freshFor = 30;
// As in the gateway's verdict, a reject is a warning for this many seconds.
const recentReject = 300;

export function range(plot, period) {
  const [low, high] = [plot.low, plot.high].map(x => Number(x.toPrecision(12)));
  const values = low === high ? `Steady at ${low}` : `From ${low} to ${high}`;
  return `${values} in the last ${duration(plot.levels.trimStart().length * period)}`;
}

function sparkline(plot, period) {
  if (!plot) return h('span', {});
  const samples = plot.levels.trimStart().padStart(leastSamples);
  const runs = [...samples.matchAll(/\S+/g)].map(run =>
    [...run[0]].map((c, i) => [run.index + i, levels.length - 1 - levels.indexOf(c)]));
  const trace = run => 'M' + run.map(p => p.join(' ')).join('L') + 'h0';
  const steady = plot.low === plot.high;
  return h('span', {class: 'plot', title: range(plot, period)},
    h('svg', {viewBox: `0 0 ${samples.length - 1} ${levels.length - 1}`, preserveAspectRatio: 'none', 'aria-hidden': 'true'},
      !steady && h('path', {key: 'area', class: 'area', d: runs.map(run => `${trace(run)}V72H${run[0][0]}z`).join('')}),
      h('path', {key: 'trace', class: steady ? 'trace steady' : 'trace', d: runs.map(trace).join('')})));
}

export const hasValue = p => p.quality === 'good' || p.quality === 'stale';

function point(p, period, onclick) {
  const aged = p.quality === 'good' && p.age_s > freshFor;
  const long = p.value.length > shortValue;
  const classes = ['point', p.quality, long && 'long', aged && p.old && 'old', p.input && 'writable'];
  return h('button', {key: p.name, type: 'button', class: classes.filter(Boolean).join(' '), 'data-point': p.name, onclick},
    h('span', {class: 'name'}, p.name),
    p.quality === 'bad' ? h('span', {class: 'why'}, p.error) : !long && sparkline(p.plot, period),
    h('span', {class: 'value'},
      p.quality !== 'good' && h('em', {}, p.quality),
      aged && h('em', {}, ago(p.age_s)),
      hasValue(p) && h('b', {}, p.value),
      hasValue(p) && p.unit && h('small', {}, p.unit)));
}

const rejecting = d => d.last_reject_age_s < recentReject;

function healthOf(d) {
  if (d.state === 'offline') return 'fault';
  if (d.state === 'asleep') return 'ok';
  return d.state === 'starting' || d.bad_points || d.skipping || rejecting(d) ? 'warning' : 'ok';
}

// toneOf is the worst of a device's health and its alarms.
export function toneOf(d, alarms) {
  const tones = [healthOf(d), ...alarms.map(a => alarmTone(a.severity))];
  return ['fault', 'warning', 'ok'].find(tone => tones.includes(tone));
}

function stateBadge(d, alarms) {
  if (d.state === 'online' && alarms.length > 0) return badge(alarmTone(alarms[0].severity), 'in alarm');
  return badge(healthOf(d), ['offline', 'asleep'].includes(d.state) ? `${d.state} ${duration(d.state_age_s)}` : d.state);
}

function notes(d, alarms) {
  const online = d.state === 'online';
  return [
    !online && d.state !== 'asleep' && d.last_error && note(healthOf(d), d.last_error, d.hint),
    alarms.slice(0, 3).map(a =>
      note(alarmTone(a.severity), `Alarm ${a.type}: ${a.severity}${a.acknowledged ? ', acknowledged' : ''}`)),
    online && d.bad_points > 0 && note('warning', `${count(d.bad_points, 'point')} with no value`, d.bad_reason),
    online && rejecting(d) && note('warning', `Input could not be used ${ago(d.last_reject_age_s)}`, d.reject_reason),
  ];
}

const tally = d => [
  d.last_good_age_s === undefined ? 'Never read' : 'Read ' + ago(d.last_good_age_s),
  d.failures && `${number(d.failures)} failed`,
  d.overruns && `${number(d.overruns)} skipped`,
  d.rejects && `${number(d.rejects)} rejected`,
].filter(Boolean).join(' · ');

// card keeps room for `rows` points, which come only while it is near the screen.
export function card(d, {alarms, points, rows, open, period, toggle, showPoint}) {
  return h('article', {key: d.name, class: `card device ${toneOf(d, alarms)}${open ? ' open' : ''}`, 'data-device': d.name},
    h('div', {class: 'top'},
      h('div', {}, h('h3', {}, d.name), h('p', {class: 'sub'}, [d.driver, d.bus].filter(Boolean).join(' · '))),
      stateBadge(d, alarms)),
    notes(d, alarms),
    h('div', {key: 'points', class: 'points', vars: {rows}},
      points.map(p => point(p, period, () => showPoint(d.name, p.name)))),
    h('div', {key: 'foot', class: 'foot sub'},
      h('span', {title: d.last_error && 'Last error: ' + d.last_error}, tally(d)),
      (open || d.points > rows) && h('button', {type: 'button', 'aria-expanded': String(open), onclick: toggle},
        open ? 'Show fewer' : `All ${number(d.points)} points`)));
}

// A card for each device, with its points and their plots.
import {h} from './dom.js';
import {ago, badge, count, duration, note, number} from './parts.js';

const levels = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';
// A plot that has just begun is stretched to this many samples at most.
const leastSamples = 5;
// A value longer than this takes the room of its plot.
const shortValue = 14;

function range(plot, period) {
  const [low, high] = [plot.low, plot.high].map(x => Number(x.toPrecision(12)));
  return `${low === high ? `Steady at ${low}` : `From ${low} to ${high}`} in the last ${duration(plot.levels.trimStart().length * period)}`;
}

function sparkline(plot, period) {
  if (!plot) return h('span', {});
  const samples = plot.levels.trimStart().padStart(leastSamples);
  const runs = [...samples.matchAll(/\S+/g)].map(run =>
    [...run[0]].map((c, i) => [run.index + i, levels.length - 1 - levels.indexOf(c)]));
  const trace = run => 'M' + run.map(p => p.join(' ')).join('L') + 'h0';
  return h('span', {class: 'plot', title: range(plot, period)},
    h('svg', {viewBox: `0 0 ${samples.length - 1} ${levels.length - 1}`, preserveAspectRatio: 'none', 'aria-hidden': 'true'},
      plot.low !== plot.high && h('path', {key: 'area', class: 'area', d: runs.map(run => `${trace(run)}V72H${run[0][0]}z`).join('')}),
      h('path', {key: 'trace', class: plot.low === plot.high ? 'trace steady' : 'trace', d: runs.map(trace).join('')})));
}

function point(p, device, period) {
  const known = p.quality === 'good' || p.quality === 'stale';
  // A point can be much older than its device's last message.
  const lagging = p.quality === 'good' && p.age_s > (device.last_good_age_s ?? 0) + 30;
  const long = p.value.length > shortValue;
  return h('div', {key: p.name, class: `point ${p.quality}${long ? ' long' : ''}`, 'data-point': p.name, tabindex: -1},
    h('span', {class: 'name'}, p.name),
    p.quality === 'bad' ? h('span', {class: 'why'}, p.error) : !long && sparkline(p.plot, period),
    h('span', {class: 'value', title: known && 'Read ' + ago(p.age_s)},
      p.quality !== 'good' && h('em', {}, p.quality), lagging && h('em', {}, ago(p.age_s)),
      known && h('b', {}, p.value), known && p.unit && h('small', {}, p.unit)),
    // A tap shows what a pointer gets by hovering.
    h('span', {class: 'range sub'}, p.plot && range(p.plot, period) + ' · ', p.age_s === undefined ? 'never read' : 'read ' + ago(p.age_s)));
}

// As in the gateway's verdict, a reject is a warning for this many seconds.
const recentReject = 300;
const rejecting = d => d.last_reject_age_s < recentReject;

const trouble = d => d.state === 'offline' ? 2 : d.state === 'asleep' ? 0
  : d.state === 'starting' || d.bad_points || d.skipping || rejecting(d) ? 1 : 0;

function card(d, points, open, view) {
  const tone = ['ok', 'warning', 'fault'][trouble(d)], rows = open ? d.points : Math.min(d.points, view.preview);
  const counts = [d.failures && `${number(d.failures)} failed`, d.overruns && `${number(d.overruns)} skipped`, d.rejects && `${number(d.rejects)} rejected`];
  return h('article', {key: d.name, class: `card device ${tone}${open ? ' open' : ''}`, 'data-device': d.name},
    h('div', {class: 'top'},
      h('div', {}, h('h3', {}, d.name), h('p', {class: 'sub'}, [d.driver, d.bus].filter(Boolean).join(' · '))),
      badge(tone, ['offline', 'asleep'].includes(d.state) ? `${d.state} ${duration(d.state_age_s)}` : d.state)),
    !['online', 'asleep'].includes(d.state) && d.last_error && note(tone, d.last_error, d.hint),
    d.state === 'online' && d.bad_points > 0 && note('warning', `${count(d.bad_points, 'point')} with no value`, d.bad_reason),
    d.state === 'online' && rejecting(d) && note('warning', `Input could not be used ${ago(d.last_reject_age_s)}`, d.reject_reason),
    h('div', {key: 'points', class: 'points', vars: {rows: open ? 0 : rows}}, points?.slice(0, rows).map(p => point(p, d, view.sample_period_s))),
    h('div', {key: 'foot', class: 'foot sub'},
      h('span', {title: d.last_error && 'Last error: ' + d.last_error},
        [d.last_good_age_s === undefined ? 'Never read' : 'Read ' + ago(d.last_good_age_s), ...counts].filter(Boolean).join(' · ')),
      d.points > view.preview && h('button', {type: 'button', 'aria-expanded': String(open)}, open ? 'Show fewer' : `All ${number(d.points)} points`)));
}

// devices puts those in trouble first. Only cards near the screen have points.
export function devices(view, opened, search) {
  const points = new Map(view.shown.map(d => [d.name, d.points]));
  const found = view.status.devices.filter(d => d.name.toLowerCase().includes(search.trim().toLowerCase()));
  if (found.length === 0) return h('p', {class: 'card empty'}, search ? 'No device has that in its name.' : 'No device is configured.');
  return found.sort((a, b) => trouble(b) - trouble(a)).map(d => card(d, points.get(d.name), opened.has(d.name), view));
}

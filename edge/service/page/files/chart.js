// Draws trends with uPlot. Points of one unit share a chart, and the charts share a time axis and a cursor.
import {h, render} from './kit/dom.js';
import {moment} from './kit/parts.js';

export const colors = ['#1f8fb0', '#e0761b', '#3d9c50', '#c8509b', '#8a6fdf', '#b39a14', '#d9484b', '#7f8c99'];

// With this mode of uPlot.join, a gap reaches from one of a series' own samples to the next.
const expandGaps = 2;
const longestLabel = 9;
// The history gives a bool as 0 or 1.
const truths = ['false', 'true'];

export function loadLibrary() {
  const load = (tag, attrs) => new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement(tag), attrs, {onload, onerror})));
  return Promise.all([
    load('script', {src: 'uplot/uPlot.iife.min.js'}),
    load('link', {rel: 'stylesheet', href: 'uplot/uPlot.min.css'}),
  ]);
}

const textOf = value => typeof value === 'object' ? JSON.stringify(value) : String(value);
const timeOf = sample => (sample.from + sample.to) / 2;

// statesOf lists the values of a line that is not of numbers, from the bottom of its chart to the top.
function statesOf({samples, bool}) {
  if (bool && samples.every(s => s.min >= 0 && s.max <= 1)) return truths;
  if (samples.every(s => s.mean !== undefined)) return undefined;
  return [...new Set(samples.map(s => textOf(s.last)))].sort();
}

// tableOf returns a line's times, values, minima and maxima, with null where no line may be drawn.
function tableOf(line, states) {
  const rows = [];
  for (const s of line.samples) {
    const time = timeOf(s);
    if (s.gap && rows.length > 0) rows.push([(rows.at(-1)[0] + time) / 2, null, null, null]);
    if (!states) rows.push([time, s.mean, s.min, s.max]);
    else if (states === truths) rows.push([time, Number(s.last), s.min, s.max]);
    else rows.push([time, ...Array(3).fill(states.indexOf(textOf(s.last)))]);
  }
  return [0, 1, 2, 3].map(column => rows.map(row => row[column]));
}

// loneSamples finds those with a gap on both sides, which have no line and so are drawn as dots.
function loneSamples(chart, index) {
  const known = chart.data[index].flatMap((value, at) => value === undefined ? [] : [{value, at}]);
  const lone = known.filter(({value}, i) => value !== null && known[i - 1]?.value == null && known[i + 1]?.value == null);
  return lone.length > 0 ? lone.map(({at}) => at) : null;
}

function seriesOf(line, states) {
  const paths = states || line.stepped ? uPlot.paths.stepped({align: 1}) : uPlot.paths.linear();
  const edge = {stroke: line.color + '66', width: 1, paths, points: {show: false}};
  const points = {show: false, filter: loneSamples, size: 6, fill: line.color};
  return [{stroke: line.color, width: 1.6, paths, points}, edge, edge];
}

// shortTime labels a tick with its date if it is at midnight or the ticks are days apart, and otherwise with its time.
function shortTime(time, step) {
  const date = new Date(time);
  if (step >= 86400e3 || date.getHours() + date.getMinutes() + date.getSeconds() === 0) {
    return date.toLocaleDateString(undefined, {month: 'short', day: 'numeric'});
  }
  return date.toLocaleTimeString(undefined, {timeStyle: step < 60e3 ? 'medium' : 'short', hourCycle: 'h23'});
}

function axesOf(states) {
  const style = getComputedStyle(document.documentElement);
  const grid = {stroke: style.getPropertyValue('--line'), width: 1};
  const common = {stroke: style.getPropertyValue('--faint'), grid, ticks: {show: false}, font: '11px system-ui, sans-serif'};
  const time = {...common, size: 26, space: 64, values: (_, ticks, axis, space, step) => ticks.map(t => shortTime(t, step))};
  const numbers = {values: (_, ticks) => ticks.map(shortNumber)};
  const named = states && {
    splits: () => states.map((_, i) => i).filter(i => i % Math.ceil(states.length / 6) === 0),
    values: (_, ticks) => ticks.map(i => states[i].slice(0, longestLabel)),
  };
  return [time, {...common, size: 62, gap: 3, ...named ?? numbers}];
}

function shortNumber(n) {
  const text = String(Number(n.toPrecision(10)));
  return text.length > longestLabel ? n.toExponential(3) : text;
}

const valueText = (value, {bool, unit}) => bool ? truths[Number(value)] ?? textOf(value) : `${textOf(value)} ${unit}`;

function sampleText(s, line) {
  if (s.mean === undefined || s.min === s.max) return valueText(s.last, line);
  if (line.bool) return 'true and false';
  return `mean ${valueText(Number(s.mean.toPrecision(6)), line)} (${s.min} to ${s.max})`;
}

// sampleAt returns the sample that is nearest to a time, unless that time is over `reach` into a gap.
function sampleAt({samples}, time, reach) {
  const next = samples.findIndex(s => timeOf(s) >= time);
  const around = next < 0 ? samples.slice(-1) : samples.slice(Math.max(0, next - 1), next + 1);
  const distance = s => Math.abs(timeOf(s) - time);
  const joined = around.length === 2 && !around[1].gap;
  return around.sort((a, b) => distance(a) - distance(b)).find(s => joined || distance(s) <= reach);
}

// readout gives the values under the cursor, or else the last ones.
function readout(lines, time, reach) {
  return lines.map(line => {
    const sample = time === undefined ? line.samples.at(-1) : sampleAt(line, time, reach);
    const text = sample && (time === undefined ? valueText(sample.last, line) : sampleText(sample, line));
    return h('span', {class: 'chip', vars: {color: line.color}}, h('i', {}),
      h('span', {}, line.label, ' ',
        h('b', {}, text ?? 'no value'), ' ',
        sample && h('span', {class: 'sub'}, moment(sample.to))));
  });
}

function drawChart(parent, {lines, states}, {from, to, zoom}) {
  const legend = Object.assign(document.createElement('div'), {className: 'readout'});
  const tables = lines.map(line => tableOf(line, states));
  const showValues = chart => {
    const time = chart.cursor.left >= 0 ? chart.posToVal(chart.cursor.left, 'x') : undefined;
    render(legend, readout(lines, time, (to - from) / 100));
  };
  const zoomToSelection = chart => {
    const {left, width} = chart.select;
    if (width > 5) zoom(chart.posToVal(left, 'x'), chart.posToVal(left + width, 'x'));
  };
  const chart = new uPlot({
    title: lines[0].unit,
    width: parent.clientWidth,
    height: states ? Math.min(200, 70 + 22 * states.length) : 240,
    ms: 1,
    padding: [8, 22, 0, 0],
    legend: {show: false},
    cursor: {y: false, points: {show: false}, drag: {setScale: false}, sync: {key: 'trends'}},
    scales: {x: {range: [from, to]}, y: states ? {range: [-0.3, states.length - 0.7]} : {}},
    axes: axesOf(states),
    series: [{}, ...lines.flatMap(line => seriesOf(line, states))],
    bands: lines.map((line, i) => ({series: [3 * i + 3, 3 * i + 2], fill: line.color + '30'})),
    hooks: {setCursor: [showValues], setSelect: [zoomToSelection]},
  }, uPlot.join(tables, tables.map(table => table.map(() => expandGaps))), parent);
  parent.append(legend);
  render(legend, readout(lines));
  return chart;
}

// drawCharts draws lines of {label, unit, color, samples} into parent, and returns the function that removes them.
export function drawCharts(parent, lines, range) {
  const groups = new Map();
  for (const line of lines) {
    const states = statesOf(line);
    const key = states || !line.unit ? line : line.unit;
    if (!groups.has(key)) groups.set(key, {lines: [], states});
    groups.get(key).lines.push(line);
  }
  const charts = [...groups.values()].map(group => drawChart(parent, group, range));
  return () => {
    for (const chart of charts) chart.destroy();
    parent.replaceChildren();
  };
}

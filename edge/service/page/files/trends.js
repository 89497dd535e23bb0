// The trends tab. Its points and range are in the URL, so a trend can be bookmarked, and Back undoes a zoom.
import {colors, drawCharts, loadLibrary} from './chart.js';
import {byID, h, render} from './kit/dom.js';
import {button, moment, note} from './kit/parts.js';
import {address, Query} from './kit/request.js';
import {missing, wordsOf} from './kit/search.js';
import {allPoints, pointFilter} from './points.js';

const hour = 3600e3;
const day = 24 * hour;
const spans = {'1 h': hour, '6 h': 6 * hour, '1 d': day, '7 d': 7 * day, '30 d': 30 * day, '90 d': 90 * day};
const shortestSpan = 5000;
const longestSpan = 3660 * day;
const maxOffered = 12;

// readURL returns the points, the span in milliseconds, and its end, which is undefined while it follows the present.
function readURL() {
  const params = new URLSearchParams(location.hash.split('?')[1]);
  const points = params.getAll('point');
  const chosen = params.getAll('device').slice(0, Math.min(colors.length, points.length));
  const whole = name => /^\d{1,14}$/.test(params.get(name)) ? Number(params.get(name)) : undefined;
  return {
    chosen: chosen.map((device, i) => ({device, point: points[i]})),
    span: boundedSpan(whole('span') ?? hour),
    end: whole('end'),
  };
}

const boundedSpan = span => Math.round(Math.min(longestSpan, Math.max(shortestSpan, span)));
const pairsOf = chosen => chosen.flatMap(({device, point}) => [['device', device], ['point', point]]);
const labelOf = ({device, point}) => `${device} · ${point}`;

function hashOf({chosen, span, end}) {
  const pairs = [...pairsOf(chosen), ['span', boundedSpan(span)], ...end ? [['end', Math.round(end)]] : []];
  return '#trends?' + new URLSearchParams(pairs);
}

// offers lists the first points that have the words in their own name or their device's.
function offers(pointsOf, words, chosen) {
  const found = [];
  const filter = pointFilter();
  for (const [device, points] of pointsOf ?? []) {
    const isNew = p => !chosen.some(c => c.device === device && c.point === p.name);
    found.push(...filter(points, missing(words, device)).filter(isNew).map(p => ({device, point: p.name})));
    if (found.length >= maxOffered) break;
  }
  return found.slice(0, maxOffered);
}

function linesOf(answer, chosen, pointsOf) {
  return chosen.map((c, i) => {
    const {unit = '', kind, stepped} = pointsOf?.get(c.device)?.find(p => p.name === c.point) ?? {};
    const {samples, reduced} = answer.devices.find(d => d.device === c.device).series.find(s => s.point === c.point);
    return {label: labelOf(c), color: colors[i], unit, bool: kind === 'bool', stepped, samples: samples ?? [], reduced};
  });
}

function notesOf(answer, lines) {
  const empty = lines.filter(line => line.samples.length === 0).map(line => line.label);
  return [
    empty.length > 0 && note('idle', `Nothing is stored in this range for ${empty.join(', ')}.`),
    answer.devices.some(d => d.damaged) && note('warning', 'Part of the history is damaged, so readings are missing.'),
    lines.some(line => line.samples.some(s => s.ts_unsynced))
      && note('warning', 'The clock was not set for some of these readings, so their times may be wrong.'),
    lines.some(line => line.reduced) && note('idle', 'A line is the mean, and its band reaches the minimum and the maximum.'),
  ];
}

export async function open(live, redraw) {
  await loadLibrary();
  const query = new Query(redraw);
  let trend = readURL();
  let drawn = {};

  // go shows a changed trend. One that reaches the present follows it.
  function go(change) {
    const next = {...trend, ...change};
    location.hash = hashOf({...next, end: next.end < live.view.now ? next.end : undefined});
  }

  function add(point) {
    byID('add').value = '';
    go({chosen: [...trend.chosen, point]});
  }

  function chooser(pointsOf) {
    const {chosen} = trend;
    const words = wordsOf(byID('add')?.value ?? '');
    const full = chosen.length >= colors.length;
    const offered = !full && (words.length > 0 || chosen.length === 0) ? offers(pointsOf, words, chosen) : [];
    const placeholder = full ? `A trend has at most ${colors.length} points` : 'Add a point, by name or device';
    const chip = (c, i) => button([h('i', {}), h('span', {}, labelOf(c)), '×'], () => go({chosen: chosen.toSpliced(i, 1)}),
      {class: 'button chip', vars: {color: colors[i]}, 'aria-label': 'Remove ' + labelOf(c)});
    return [
      h('div', {key: 'chosen', id: 'chosen', class: 'buttons'}, chosen.map(chip),
        h('input', {key: 'add', id: 'add', type: 'search', placeholder, 'aria-label': 'Add a point', disabled: full,
          autocomplete: 'off', autocapitalize: 'off', oninput: redraw})),
      h('div', {key: 'offers', id: 'offers', class: 'buttons'},
        offered.map(c => button('+ ' + labelOf(c), () => add(c), {key: JSON.stringify(c)})),
        pointsOf && words.length > 0 && offered.length === 0 && h('p', {class: 'sub'}, 'No other point has that in its name.')),
    ];
  }

  function rangeControls(from, to) {
    const {chosen, span, end} = trend;
    const move = (label, name, change) => button(label, () => go(change), {'aria-label': name, title: name});
    const zoomed = factor => ({span: span * factor, end: end && end + span * (factor - 1) / 2});
    const csv = address('trend.csv', [...pairsOf(chosen), ['from', from], ['to', to]]);
    return h('div', {key: 'range', class: 'ranges'},
      h('div', {class: 'buttons', id: 'spans'}, Object.entries(spans).map(([label, length]) =>
        button(label, () => go({span: length, end: undefined}), {'aria-pressed': String(length === span && !end)}))),
      h('div', {class: 'buttons'},
        move('‹', 'Earlier', {end: to - span / 2}),
        move('+', 'Zoom in', zoomed(1 / 2)),
        move('−', 'Zoom out', zoomed(2)),
        move('›', 'Later', {end: to + span / 2}),
        h('a', {id: 'csv', class: 'button', href: csv.href, download: ''}, 'CSV')));
  }

  // plot draws the charts again only if something that they show has changed, and not while a range is being dragged.
  function plot(answer, lines) {
    const parent = byID('charts');
    const {theme} = document.documentElement.dataset;
    const look = String([byID('trends').clientWidth, theme, lines.map(l => [l.unit, l.bool, l.stepped])]);
    if (drawn.answer === answer && drawn.look === look || answer && parent.matches(':active')) return;
    drawn.remove?.();
    drawn = {answer, look};
    if (!answer) return;
    const [from, to] = ['from', 'to'].map(name => Number(answer.url.searchParams.get(name)));
    // A chart is as wide as its card, which is hidden while it is empty.
    parent.append(document.createElement('div'));
    drawn.remove = drawCharts(parent, lines, {from, to, zoom: (start, end) => go({span: end - start, end})});
  }

  function draw() {
    // The tab's own link has no parameters, and leads back to the last trend.
    if (location.hash.includes('?')) trend = readURL();
    else history.replaceState(null, '', hashOf(trend));
    const {chosen, span, end} = trend;
    const to = Math.max(1, end ?? live.view.now);
    const from = Math.max(0, to - span);
    const pointsOf = allPoints(redraw);
    const samples = Math.min(600, Math.ceil(innerWidth / 2));
    if (chosen.length > 0) {
      const url = address('trend.json', [...pairsOf(chosen), ['from', from], ['to', to], ['samples', samples]]);
      query.follow(hashOf(trend), url, end ? Infinity : Math.max(2000, span / 400));
    }
    const {answer, failure} = chosen.length > 0 ? query : {};
    const lines = answer ? linesOf(answer, chosen, pointsOf) : [];
    render(byID('trend-controls'), chooser(pointsOf), chosen.length > 0 && rangeControls(from, to));
    plot(answer, lines);
    render(byID('trend-notes'),
      failure && note('fault', 'The trend could not be brought up to date.', failure),
      chosen.length > 0 && h('p', {class: 'sub', id: 'range'},
        answer || failure ? `${moment(from)} to ${moment(to)}, in this browser's time zone` : 'Loading…'),
      answer && notesOf(answer, lines));
  }

  return {draw};
}

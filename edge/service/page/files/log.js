// The log of alarms, writes and outages, newest first.
import {byID, h, render} from './kit/dom.js';
import {alarmTone, badge, button, moment, note, prose} from './kit/parts.js';
import {address, Query} from './kit/request.js';

const refreshAfter = 5000;
const filters = {
  'All': ['alarm', 'audit', 'offline', 'online'],
  'Alarms': ['alarm'],
  'Writes': ['audit'],
  'Outages': ['offline', 'online'],
};

function describeAudit(v) {
  const results = {ok: ['ok', 'done'], outcome_unknown: ['warning', 'unknown']};
  const [tone, state] = results[v.result] ?? ['fault', 'not done'];
  const title = v.point ? `${v.point} = ${v.value ?? ''}` : v.method;
  return {title, tone, state, by: 'by ' + v.caller, detail: [v.params, v.message].filter(Boolean).join(' · ')};
}

function describe({type, values: v}) {
  switch (type) {
    case 'audit':
      return describeAudit(v);
    case 'alarm': {
      const tone = {cleared: 'ok', acknowledged: 'idle'}[v.state] ?? alarmTone(v.severity);
      return {title: `alarm ${v.alarm}`, tone, state: v.state, by: v.severity, detail: v.details};
    }
    case 'offline':
      return v.asleep ? {title: 'fell asleep', tone: 'idle', state: 'asleep'}
        : {title: 'stopped answering', tone: 'fault', state: type, detail: v.reason};
    default:
      return {title: 'began to answer', tone: 'ok', state: type};
  }
}

function row(event) {
  const {title, tone, state, by, detail} = describe(event);
  const time = moment(event.ts) + (event.ts_unsynced ? ' (clock not set)' : '');
  return h('div', {key: JSON.stringify(event), class: 'row event', 'data-type': event.type},
    h('div', {class: 'top'}, h('h3', {}, event.device && event.device + ': ', title), badge(tone, state)),
    h('p', {class: 'sub'}, [time, by].filter(Boolean).join(' · ')),
    detail && h('p', {}, prose(detail)));
}

export function open(live, redraw) {
  let filter = 'All';
  // ends holds the end of each page that has been turned to. The first page has none, and follows the present.
  let ends = [];
  const query = new Query(redraw);

  function turn(newFilter, newEnds) {
    filter = newFilter;
    ends = newEnds;
    redraw();
  }

  function draw() {
    const range = [['from', 0], ['to', ends.at(-1) ?? live.view.now + refreshAfter]];
    const url = address('log.json', [...range, ...filters[filter].map(type => ['type', type])]);
    query.follow(filter + ends, url, ends.length === 0 ? refreshAfter : Infinity);
    const {answer, failure} = query;
    const events = answer?.events ?? [];
    render(byID('log'),
      h('div', {class: 'buttons'},
        Object.keys(filters).map(name => button(name, () => turn(name, []), {'aria-pressed': String(name === filter)}))),
      failure && note('fault', 'The log could not be brought up to date.', failure),
      answer?.damaged && note('warning', 'Part of the history is damaged, so events may be missing.'),
      h('div', {key: 'events', class: 'card'},
        events.length > 0 ? events.map(row) : h('p', {class: 'empty'}, answer ? 'Nothing has been logged.' : 'Loading…')),
      h('div', {key: 'pages', class: 'buttons'},
        ends.length > 0 && button('Newer', () => turn(filter, ends.slice(0, -1))),
        answer?.more && button('Older', () => turn(filter, [...ends, events.at(-1).ts]), {id: 'older'})));
  }

  return {draw};
}

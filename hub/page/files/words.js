// A gateway's state in words, for both the list and the detail. Ages are in seconds, by the hub's clock.
import {h} from './kit/dom.js';
import {ago, badge, duration} from './kit/parts.js';
import {linkTo} from './place.js';

export const statuses = {
  fault: {tone: 'fault', name: 'Fault'},
  offline: {tone: 'fault', name: 'Offline'},
  warning: {tone: 'warning', name: 'Warning'},
  ok: {tone: 'ok', name: 'OK'},
  unknown: {tone: 'idle', name: 'Unknown'},
  'never seen': {tone: 'idle', name: 'Never seen'},
};

const standingTones = {current: 'ok', failed: 'fault', drift: 'warning'};

// A reading this soon before a report is called recent, since the next report may be minutes away.
const recentReading = 60;

export const ageOf = (time, now) => time && Math.max(0, (Date.parse(now) - Date.parse(time)) / 1000);

export const statusBadge = g => badge(statuses[g.status].tone, g.status);

export const standingBadge = ({state}) => badge(standingTones[state] ?? 'idle', state);

export function lastReading(health, now) {
  if (ageOf(health.last_reading, health.reported) < recentReading) return 'recent';
  return ago(ageOf(health.last_reading, now));
}

// absence says why a gateway has no current health.
export function absence(g, now) {
  if (g.status === 'never seen') return 'It has yet to connect.';
  if (g.status === 'offline') return `Offline for ${duration(ageOf(g.since, now))}.`;
  return g.last_health ? 'It is connected, but its report is out of date.' : 'It is connected, but has not reported its health.';
}

// labelsOf gives links, each of which finds the gateways that share the label.
export const labelsOf = g => Object.entries(g.labels ?? {}).map(([key, value]) =>
  h('a', {class: 'label', href: linkTo('gateways', {q: `${key}=${value}`})}, h('span', {}, key), '=', h('span', {}, value)));

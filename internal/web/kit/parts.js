// Numbers in words, and the small pieces that every section uses.
import {h} from './dom.js';

const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const short = new Intl.NumberFormat('en', {maximumSignificantDigits: 3});

export const number = n => whole.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const rate = n => (n >= 100 ? whole : short).format(n) + '/s';
export const percent = share => Math.floor(100 * share + 1e-9) + '%';
export const ago = age => age === undefined ? 'never' : age < 1.5 ? 'just now' : duration(age) + ' ago';

export function duration(seconds) {
  const s = Math.floor(seconds);
  const m = Math.floor(s / 60);
  const hours = Math.floor(m / 60);
  if (s < 60) return `${s}s`;
  if (m < 60) return `${m}m ${s % 60}s`;
  return hours < 24 ? `${hours}h ${m % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let i = 0;
  for (; n >= 1000 && i < units.length - 1; i++) n /= 1024;
  return `${short.format(n)} ${units[i]}`;
}

// A tone is ok, warning, fault or idle. It is never the only sign of a state.
export const badge = (tone, text) => h('span', {class: 'badge ' + tone}, text);

export const meter = (tone, share, label) => h('div', {
  class: 'meter ' + tone, role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.round(100 * share),
}, h('i', {vars: {share: Math.min(1, share)}}));

const marks = {ok: 'M6 10.5l2.8 2.8L14 7.5', warning: 'M10 5.5v5.5M10 14.2v.1', fault: 'M7 7l6 6M13 7l-6 6'};

export const icon = tone => h('svg', {class: 'icon ' + tone, viewBox: '0 0 20 20', role: 'img', 'aria-label': tone},
  h('circle', {cx: 10, cy: 10, r: 10}), h('path', {d: marks[tone]}));

// Errors and hints put the names of settings in backticks.
export const prose = text => text.split(/`([^`]+)`/).map((part, i) => i % 2 ? h('code', {}, part) : part);

export const note = (tone, text, hint) => h('p', {class: 'note ' + tone},
  prose(text), hint && h('span', {class: 'hint'}, prose(hint)));

export const button = (label, onclick, attrs) => h('button', {type: 'button', class: 'button', onclick, ...attrs}, label);

export const fact = (name, value) => h('div', {}, h('dt', {}, name), h('dd', {}, value));

export const alarmTone = severity => ['critical', 'major'].includes(severity) ? 'fault' : 'warning';

const dateAndTime = new Intl.DateTimeFormat(undefined, {dateStyle: 'medium', timeStyle: 'medium'});

// moment gives Unix milliseconds in the browser's time zone.
export const moment = time => dateAndTime.format(time);

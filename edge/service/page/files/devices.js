// The list of devices. It keeps the config's order whatever happens to them, so that a card stays where it is.
import {card, toneOf} from './card.js';
import {byID, h, render} from './kit/dom.js';
import {button, number} from './kit/parts.js';
import {missing, wordsOf} from './kit/search.js';
import {allPoints, pointFilter} from './points.js';

// The most devices that one request names.
const maxNamed = 60;

// search returns the devices that have every word, each with the names of the points that supplied some.
function search(devices, words, pointsOf) {
  const found = new Map();
  const filter = pointFilter();
  for (const d of devices) {
    const rest = words.length > 0 ? missing(words, [d.name, d.driver, d.bus].join(' ')) : [];
    const own = rest.length > 0 ? pointsOf?.get(d.name)?.filter(p => !p.computed) ?? [] : [];
    const names = filter(own, rest).map(p => p.name);
    if (rest.length === 0 || names.length > 0) found.set(d.name, names);
  }
  return found;
}

export function deviceList(live, redraw, showPoint) {
  const opened = new Set();
  const onScreen = new Set();
  const watched = new Set();
  let found = new Map();
  let onlyTroubled = false;

  const screen = new IntersectionObserver(entries => {
    for (const e of entries) onScreen[e.isIntersecting ? 'add' : 'delete'](e.target);
    if (entries.some(e => e.isIntersecting)) live.askSoon();
  }, {rootMargin: '500px'});

  function watchCards() {
    for (const element of watched) {
      if (element.isConnected) continue;
      screen.unobserve(element);
      watched.delete(element);
      onScreen.delete(element);
    }
    for (const element of byID('devices').querySelectorAll('article')) {
      if (!watched.has(element)) screen.observe(element);
      watched.add(element);
    }
  }

  const matchesOf = name => found.get(name)?.slice(0, live.view.preview) ?? [];

  // wanted returns the parameters that ask for the points of the cards near the screen.
  function wanted() {
    const pairs = [];
    const points = new Set();
    for (const element of [...onScreen].slice(-maxNamed)) {
      const name = element.dataset.device;
      const matches = matchesOf(name);
      pairs.push([opened.has(name) ? 'open' : matches.length > 0 ? 'match' : 'show', name]);
      for (const point of matches) points.add(point);
    }
    return [...pairs, ...[...points].map(point => ['point', point])];
  }

  function toggle(name, event) {
    const element = event.target.closest('article');
    if (!opened.delete(name)) opened.add(name);
    redraw();
    element.scrollIntoView({block: 'nearest'});
    live.askSoon();
  }

  function cardOf(d, alarms, sent = []) {
    const open = opened.has(d.name);
    const matches = matchesOf(d.name);
    const rows = open ? 0 : matches.length || Math.min(d.points, live.view.preview);
    const chosen = matches.length > 0 ? sent.filter(p => matches.includes(p.name)) : sent.slice(0, rows);
    return card(d, {
      alarms,
      points: open ? sent : chosen,
      rows,
      open,
      period: live.view.sample_period_s,
      toggle: event => toggle(d.name, event),
      showPoint,
    });
  }

  function drawHeading(troubled, all) {
    const flip = () => {
      onlyTroubled = !onlyTroubled;
      redraw();
    };
    const offered = onlyTroubled || troubled > 0 && all > 1;
    render(byID('devices-heading'),
      h('h2', {}, found.size < all ? `Devices: ${number(found.size)} of ${number(all)}` : 'Devices'),
      offered && button(`In trouble: ${number(troubled)}`, flip, {'aria-pressed': String(onlyTroubled)}));
  }

  function draw() {
    const {status, shown} = live.view;
    const words = wordsOf(byID('find').value);
    const pointsOf = words.length > 0 ? allPoints(redraw) : undefined;
    found = search(status.devices, words, pointsOf);
    const alarmsOf = d => status.alarms.filter(a => a.device === d.name);
    const troubled = status.devices.filter(d => toneOf(d, alarmsOf(d)) !== 'ok');
    const listed = (onlyTroubled ? troubled : status.devices).filter(d => found.has(d.name));
    const sent = new Map(shown.map(d => [d.name, d.points]));
    const none = words.length > 0 ? pointsOf ? 'No device, point or address has that in its name.' : 'Searching…'
      : onlyTroubled ? 'No device is in trouble.' : 'No device is configured.';
    drawHeading(troubled.length, status.devices.length);
    render(byID('devices'),
      listed.length > 0 ? listed.map(d => cardOf(d, alarmsOf(d), sent.get(d.name))) : h('p', {class: 'card empty'}, none));
    watchCards();
  }

  return {draw, wanted};
}

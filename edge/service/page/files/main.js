// Asks the gateway for its view every second while the page is visible, and draws it.
import {devices} from './devices.js';
import {h, render} from './dom.js';
import {graph} from './graph.js';
import {headline, panels, pipeline, verdict} from './overview.js';
import {badge, bytes, duration} from './parts.js';

const period = 1000;
// An answer that takes longer than this is too old to be called live.
const liveFor = 5000;
const giveUp = 20000;
// The most devices that one request names.
const maxNamed = 60;

const $ = id => document.getElementById(id);
const narrow = matchMedia('(max-width: 700px)');
const opened = new Set(), onScreen = new Set(), watched = new Set();
let view, heardAt, failure, timer, asking, askAgain;
let awakeAt = performance.now();

const screen = new IntersectionObserver(entries => {
  for (const e of entries) onScreen[e.isIntersecting ? 'add' : 'delete'](e.target);
  if (entries.some(e => e.isIntersecting)) askSoon();
}, {rootMargin: '500px'});

function draw() {
  if (!view) return;
  const s = view.status;
  document.querySelector('main').hidden = false;
  render($('title'), h('h1', {}, s.name), h('p', {class: 'sub'}, `Up ${duration(s.uptime_s)} · ${s.config} config`));
  render($('verdict'), verdict(s));
  render($('pipeline'), pipeline(s));
  render($('panels'), panels(s));
  render($('devices'), devices(view, opened, $('find').value));
  render($('rules'), graph(s.rules, narrow.matches));
  render($('footer'), h('span', {}, `Tidegate ${s.version} · ${bytes(s.process.rss_bytes)} in memory`),
    h('nav', {}, ['status.json', 'metrics', 'healthz'].map(href => h('a', {href}, href))));
  $('find').hidden = s.devices.length <= 8 && !$('find').value;
  watchCards();
}

function watchCards() {
  for (const card of watched) {
    if (card.isConnected) continue;
    screen.unobserve(card);
    watched.delete(card);
    onScreen.delete(card);
  }
  for (const card of $('devices').querySelectorAll('article')) {
    if (!watched.has(card)) screen.observe(card);
    watched.add(card);
  }
}

// drawLink says whether what is on the page is live. The clock is Date's, which runs while a phone sleeps.
function drawLink() {
  const age = Date.now() - heardAt, late = age > liveFor;
  const lost = Boolean(failure) || (late || !view) && performance.now() - awakeAt > liveFor;
  document.body.classList.toggle('stale', lost || late);
  $('lost').hidden = !lost;
  render($('lost'), lost && [h('b', {}, failure ?? 'The gateway is not answering.'), view && ` This page is ${duration(age / 1000)} old.`, ' Trying again…']);
  render($('link'), lost ? badge('fault', 'not live') : view && !late ? badge('ok', 'live') : badge('idle', 'connecting'));
  document.title = view ? `${view.status.name}: ${lost ? 'No connection' : headline(view.status)}` : 'Tidegate';
}

async function fetchView() {
  // fetch refuses a URL with a password in it, which the page's own may have.
  const url = new URL('view.json', location.origin + location.pathname);
  for (const {dataset: {device}} of [...onScreen].slice(-maxNamed)) url.searchParams.append(opened.has(device) ? 'open' : 'show', device);
  const response = await fetch(url, {signal: AbortSignal.timeout(giveUp)});
  if (response.ok) return response.json();
  const reason = response.status === 401 ? 'The password was not accepted.' : `The gateway answered with error ${response.status}.`;
  throw Object.assign(new Error(reason), {reason});
}

async function ask() {
  if (document.hidden) return;
  asking = true;
  try {
    view = await fetchView();
    heardAt = Date.now();
    failure = undefined;
  } catch (error) {
    failure = error.reason ?? 'No connection to the gateway.';
  }
  // Asking again at once with a wrong password would lock this address out.
  timer = setTimeout(ask, failure?.includes('password') ? 15 * period : askAgain && !failure ? period / 10 : period);
  asking = askAgain = false;
  draw();
  drawLink();
}

function askSoon() {
  askAgain = asking;
  if (asking) return;
  clearTimeout(timer);
  timer = setTimeout(ask, period / 20);
}

$('devices').addEventListener('click', event => {
  const card = event.target.closest('button')?.closest('article');
  if (!card) return;
  if (!opened.delete(card.dataset.device)) opened.add(card.dataset.device);
  draw();
  card.scrollIntoView({block: 'nearest'});
  askSoon();
});
$('find').addEventListener('input', draw);
narrow.addEventListener('change', draw);
document.addEventListener('visibilitychange', () => {
  awakeAt = performance.now();
  drawLink();
  askSoon();
});

const dark = matchMedia('(prefers-color-scheme: dark)');
let theme = null;
const setTheme = () => { document.documentElement.dataset.theme = theme ?? (dark.matches ? 'dark' : 'light'); };
// A browser may forbid storage; the choice then lasts as long as the page.
const stored = use => { try { return use(localStorage); } catch { return null; } };
theme = stored(storage => storage.getItem('theme'));
$('theme').addEventListener('click', () => {
  theme = document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark';
  stored(storage => storage.setItem('theme', theme));
  setTheme();
});
dark.addEventListener('change', setTheme);
setTheme();

setInterval(drawLink, period);
drawLink();
ask();

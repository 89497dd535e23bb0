// Draws the place that the URL names from the hub's latest view.
import {drawDetail} from './detail.js';
import {byID, h, keepingPlace, render} from './kit/dom.js';
import {Live} from './kit/live.js';
import {count, note, number} from './kit/parts.js';
import {address} from './kit/request.js';
import {followTheme} from './kit/theme.js';
import {list, tiles} from './list.js';
import {linkTo, place, tabs} from './place.js';
import {rollouts, toneOf, unfinished} from './rollouts.js';

const live = new Live(() => address('view.json', place().params), draw);

function headline(fleet) {
  const troubles = [
    fleet.fault && `${number(fleet.fault)} at fault`,
    fleet.offline && `${number(fleet.offline)} offline`,
    fleet.warning && `${number(fleet.warning)} with a warning`,
  ].filter(Boolean);
  return troubles.join(', ') || `${number(fleet.ok ?? 0)} working`;
}

function draw() {
  const {tab, params} = place();
  keepingPlace(document.querySelectorAll('tbody tr, .rollout'), () => {
    drawLink();
    if (!live.view) return;
    drawFrame(live.view, tab);
    drawTab(live.view, tab, params);
  });
  drawDetail(params.gateway, live);
}

function drawLink() {
  live.show();
  if (live.view) document.title = `Fleet: ${live.title(headline(live.view.fleet))}`;
}

function drawFrame(view, tab) {
  const [latest] = unfinished(view.rollouts);
  document.querySelector('main').hidden = false;
  render(byID('title'), h('h1', {}, 'Fleet'), h('p', {class: 'sub'}, count(view.fleet.all ?? 0, 'gateway')));
  render(byID('tabs'), Object.entries(tabs).map(([name, label]) => h('a',
    {href: linkTo(name), 'aria-current': name === tab && 'page'},
    label, name === 'rollouts' && latest && h('i', {class: 'dot ' + toneOf(latest), title: latest.state}))));
  render(byID('footer'), h('span', {}, `Tidegate hub ${view.version}`));
}

const waiting = n => note('warning', `${count(n, 'gateway')} ${n === 1 ? 'waits' : 'wait'} for approval`,
  'Run `tidegate-hub enrol list`, and then `enrol approve` or `enrol reject`.');

// drawTab keeps roll-outs off a list that has been narrowed, so that what was asked for is at the top.
function drawTab(view, tab, params) {
  const listing = tab === 'gateways';
  let shown = view.rollouts ?? [];
  if (listing && params.rollout) shown = shown.filter(r => String(r.id) === params.rollout);
  else if (listing) shown = params.q || params.show || params.page ? [] : unfinished(shown);
  byID('tiles').hidden = !listing;
  byID('gateways').hidden = !listing;
  byID('rollouts').hidden = listing && shown.length === 0;
  byID('waiting').hidden = !listing || !view.waiting;
  render(byID('waiting'), view.waiting > 0 && waiting(view.waiting));
  render(byID('tiles'), tiles(view, params.show));
  render(byID('rollouts'), rollouts(shown, view.now));
  render(byID('gateways'), list(view, params));
}

let listed;

// followURL goes to the top, unless only a detail has been opened or closed.
function followURL() {
  const {tab, params} = place();
  const before = listed;
  listed = linkTo(tab, {...params, gateway: ''});
  if (byID('find').value !== (params.q ?? '')) byID('find').value = params.q ?? '';
  live.askSoon();
  draw();
  if (listed !== before) scrollTo(0, 0);
}

byID('find').addEventListener('input', () => {
  // Setting location.hash would take the focus from the box.
  history.replaceState(null, '', linkTo('gateways', {...place().params, q: byID('find').value, page: 0}));
  followURL();
});
addEventListener('hashchange', followURL);
document.addEventListener('visibilitychange', drawLink);
followTheme(byID('theme'), draw);
followURL();
setInterval(() => live.state !== 'live' && !document.hidden && draw(), 1000);

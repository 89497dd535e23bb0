// Draws the tab that the URL names from the gateway's latest view.
import {deviceList} from './devices.js';
import {graph} from './graph.js';
import {byID, h, keepingPlace, render} from './kit/dom.js';
import {Live} from './kit/live.js';
import {bytes, duration, prose} from './kit/parts.js';
import {address} from './kit/request.js';
import {followTheme} from './kit/theme.js';
import {headline, panels, pipeline, toneOf, verdict} from './overview.js';
import {dialogs} from './dialog.js';

const tabs = {status: 'Status', devices: 'Devices', trends: 'Trends', log: 'Log', rules: 'Rules'};

const live = new Live(() => address('view.json', [...devices.wanted(), ...dialog.wanted()]), draw);
const dialog = dialogs(live, draw);
const devices = deviceList(live, draw, dialog.showPoint);
// The tabs that draw on the history are loaded when they are first opened.
const loaded = {};
const scrolledTo = {};
let tab = tabInURL();

function tabInURL() {
  const name = location.hash.slice(1).split('?')[0];
  return Object.hasOwn(tabs, name) ? name : 'status';
}

function draw() {
  keepingPlace(document.querySelectorAll('.stage, [data-panel], .device, .node, .event'), () => {
    drawLink();
    if (!live.view) return;
    drawFrame(live.view.status);
    drawTab(live.view);
  });
  dialog.draw();
}

// drawLink says whether what is on the page is live.
function drawLink() {
  live.show();
  if (live.view) document.title = `${live.view.status.name}: ${live.title(headline(live.view.status))}`;
}

function drawFrame(s) {
  document.querySelector('main').hidden = false;
  for (const section of document.querySelectorAll('[data-tabs]')) {
    section.hidden = !section.dataset.tabs.split(' ').includes(tab);
  }
  byID('find').hidden = tab !== 'status' && tab !== 'devices';
  render(byID('title'), h('h1', {}, s.name), h('p', {class: 'sub'}, `Up ${duration(s.uptime_s)} · ${s.config} config`));
  render(byID('tabs'), Object.entries(tabs).map(([name, label]) => h('a',
    {href: '#' + name, 'aria-current': name === tab && 'page'},
    label, name === 'status' && toneOf(s) !== 'ok' && h('i', {class: 'dot ' + toneOf(s), title: headline(s)}))));
  render(byID('footer'),
    h('span', {}, `Tidegate ${s.version} · ${bytes(s.process.rss_bytes)} in memory`),
    h('nav', {}, ['status.json', 'metrics', 'healthz'].map(href => h('a', {href}, href))));
}

function drawTab(view) {
  const s = view.status;
  if (tab === 'status') {
    render(byID('verdict'), verdict(s));
    render(byID('pipeline'), pipeline(s));
    render(byID('panels'), panels(s, view.ticket && dialog.acknowledge));
  }
  if (tab === 'status' || tab === 'devices') devices.draw();
  else if (tab === 'rules') render(byID('rules'), graph(s.rules));
  else drawFromHistory(view);
}

function drawFromHistory(view) {
  const name = tab;
  const say = text => render(byID(name === 'log' ? 'log' : 'trend-controls'), h('p', {class: 'card empty'}, prose(text)));
  if (!view.history) {
    say('The gateway keeps no history. Add `history: {}` to its config.');
  } else if (loaded[name]?.draw) {
    loaded[name].draw();
  } else if (!loaded[name]) {
    loaded[name] = {};
    say('Loading…');
    import(`./${name}.js`).then(module => module.open(live, draw)).then(opened => {
      loaded[name] = opened;
      draw();
    }, () => say('This part of the page could not be fetched. Reload the page.'));
  }
}

function followURL() {
  const was = tab;
  tab = tabInURL();
  if (tab !== was) scrolledTo[was] = scrollY;
  dialog.leave();
  draw();
  if (tab !== was) scrollTo(0, scrolledTo[tab] ?? 0);
}

byID('find').addEventListener('input', () => {
  // Setting location.hash would take the focus from the box.
  if (tab !== 'devices') history.pushState(null, '', '#devices');
  followURL();
  scrollTo(0, 0);
  live.askSoon();
});
addEventListener('hashchange', followURL);
addEventListener('resize', draw);
document.addEventListener('visibilitychange', drawLink);
followTheme(byID('theme'), draw);
setInterval(() => live.state !== 'live' && !document.hidden && draw(), 1000);

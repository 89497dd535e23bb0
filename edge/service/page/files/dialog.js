// The one dialog: a point's details, then the confirmation of an action, then its outcome.
import {newID, send} from './action.js';
import {hasValue, range} from './card.js';
import {byID, h, render} from './kit/dom.js';
import {ago, button, fact, note} from './kit/parts.js';

// A confirmation ignores taps for this long, so that a double tap cannot confirm what nobody has read.
const readingTime = 500;
// The gateway remembers only its latest commands, so what became of one cannot be asked for ever.
const askFor = 10 * 60e3;

const withUnit = (value, p) => p.unit ? `${value}\u00a0${p.unit}` : value;
const presentValue = p => hasValue(p) ? withUnit(p.value, p) : p.error ?? 'none yet';

function limits({min, max}) {
  if (min && max) return `, from ${min} to ${max}`;
  return min ? `, at least ${min}` : max ? `, at most ${max}` : '';
}

// field begins empty, so that no value is written that the operator has not chosen.
function field(p) {
  const choices = p.input.kind === 'bool' ? ['true', 'false'] : p.input.names && [...new Set(p.input.names)];
  const control = choices
    ? h('select', {name: 'value', required: true}, ['', ...choices].map(value => h('option', {value}, value)))
    : h('input', {name: 'value', required: p.input.kind !== 'text', autocomplete: 'off', autocapitalize: 'off', maxlength: 2000});
  return h('label', {}, `New value${p.unit ? ' in ' + p.unit : ''}${limits(p.input)}`, control);
}

export function dialogs(live, redraw) {
  const element = byID('dialog');
  // point is the device and name of the point that is shown. pending is an action from its confirmation to its outcome.
  let point;
  let pending;

  function open() {
    redraw();
    if (!element.open) element.showModal();
  }

  // clear empties the dialog, unless an action is on its way. That keeps the dialog, which opens again with the outcome.
  function clear() {
    if (pending?.sending) return false;
    point = undefined;
    pending = undefined;
    draw();
    return true;
  }

  function showPoint(device, name) {
    if (clear()) point = {device, name};
    open();
  }

  function askToConfirm(question, action) {
    pending = {question, action: {id: newID(), ...action}, armed: false};
    const asked = pending;
    setTimeout(() => {
      asked.armed = true;
      redraw();
    }, readingTime);
    open();
  }

  function acknowledge(alarm) {
    if (clear()) askToConfirm(`Acknowledge ${alarm.type} on ${alarm.device}?`, {device: alarm.device, alarm: alarm.type});
    else open();
  }

  function change(event, p) {
    event.preventDefault();
    const {kind} = p.input;
    const {value} = event.target.elements.value;
    const shown = kind === 'text' ? `“${value}”` : withUnit(value, p);
    askToConfirm(`Set ${p.name} on ${point.device} to ${shown}?`, {device: point.device, point: p.name, kind, value});
  }

  async function carryOut(ticket) {
    if (pending.sending) return;
    pending.sending = true;
    pending.at ??= Date.now();
    redraw();
    pending.outcome = await send(pending.action, ticket);
    pending.sending = false;
    live.askSoon();
    open();
  }

  function shownPoint() {
    const device = point && live.view.shown.find(d => d.name === point.device);
    return device?.points.find(p => p.name === point.name);
  }

  const close = label => button(label, () => element.close(), {key: 'close'});
  const notLive = () => live.state !== 'live' && note('fault', 'The page is not live, so nothing can be changed.');

  function details(p) {
    const trend = '#trends?' + new URLSearchParams([['device', point.device], ['point', point.name]]);
    return h('form', {key: JSON.stringify(point), onsubmit: event => change(event, p)},
      h('h2', {}, point.name),
      h('p', {class: 'sub'}, point.device),
      p && h('dl', {key: 'facts'},
        fact('Value', presentValue(p)),
        fact('Read', live.state === 'live' ? `${ago(p.age_s)} (${p.quality})` : 'unknown, since the page is not live'),
        p.plot && fact('Range', range(p.plot, live.view.sample_period_s))),
      p?.input && h('div', {key: 'field'}, field(p), notLive()),
      h('div', {key: 'buttons', class: 'buttons'},
        close('Close'),
        live.view.history && h('a', {class: 'button', href: trend}, 'Trend'),
        p?.input && h('button', {class: 'button primary', id: 'change'}, 'Change…')));
  }

  function confirmation(p) {
    const {question, action, armed, sending, outcome} = pending;
    const waiting = !sending && !outcome;
    const ready = armed && live.state === 'live' && live.view.ticket;
    const sameAsShown = p && action.device === point.device && action.point === p.name;
    return h('div', {key: action.id},
      h('h2', {}, question),
      sameAsShown && live.state === 'live' && h('dl', {}, fact('It reads', `${presentValue(p)}, ${ago(p.age_s)}`)),
      h('div', {key: 'outcome', id: 'outcome', role: 'status'},
        sending ? note('idle', 'Waiting for the gateway…') : outcome ? note(outcome.tone, outcome.text, outcome.hint) : notLive()),
      !sending && h('div', {key: 'buttons', class: 'buttons'},
        close(waiting ? 'Cancel' : 'Close'),
        waiting && button('Confirm', () => carryOut(live.view.ticket),
          {id: 'confirm', class: 'button primary', disabled: !ready}),
        outcome?.unanswered && Date.now() - pending.at < askFor && button('Find out', () => carryOut(undefined), {id: 'find-out'})));
  }

  function draw() {
    render(element, pending ? confirmation(shownPoint()) : point && details(shownPoint()));
  }

  // The event comes late, and the dialog may have been opened again by then.
  element.addEventListener('close', () => element.open || clear());

  return {
    showPoint,
    acknowledge,
    draw,
    // leave closes the details of a point, but not an action, whose outcome must be seen.
    leave: () => pending || element.close(),
    wanted: () => point ? [['match', point.device], ['point', point.name]] : [],
  };
}

// Asks for a view every second while the page is visible, and knows how old the last one is.
import {byID, h, render} from './dom.js';
import {badge, duration} from './parts.js';
import {fetchJSON, reasonOf, server} from './request.js';

const period = 1000;
// A view is live for this long after it was asked for. It may have been made at any time since.
const liveFor = 5000;

export class Live {
  view;
  // The clock is Date's, which runs while a phone sleeps.
  #askedAt;
  #awakeAt = Date.now();
  #error;
  #timer;
  #asking = false;
  #askAgain = false;
  #url;
  #changed;

  // url returns what to ask for. changed is called after each answer or failure.
  constructor(url, changed) {
    this.#url = url;
    this.#changed = changed;
    document.addEventListener('visibilitychange', () => {
      this.#awakeAt = Date.now();
      this.askSoon();
    });
    this.askSoon();
  }

  // state is live, lost, connecting or paused.
  get state() {
    if (document.hidden) return 'paused';
    if (this.#error) return 'lost';
    if (this.view && Math.abs(Date.now() - this.#askedAt) <= liveFor) return 'live';
    return Date.now() - this.#awakeAt > liveFor ? 'lost' : 'connecting';
  }

  badge() {
    const {state} = this;
    return state === 'lost' ? badge('fault', 'not live') : badge(state === 'live' ? 'ok' : 'idle', state);
  }

  // show puts the state in the page's header, and greys a page that is not live.
  show() {
    const {state} = this;
    document.body.classList.toggle('stale', state !== 'live');
    byID('lost').hidden = state !== 'lost';
    render(byID('lost'), state === 'lost' && this.banner());
    render(byID('link'), this.badge());
  }

  // title gives the headline only while it is live. A hidden page asks for nothing, so its title claims nothing.
  title(headline) {
    return {live: headline, lost: 'Not live', connecting: 'Connecting', paused: 'Paused while hidden'}[this.state];
  }

  // banner says why the view is lost.
  banner() {
    return [
      h('b', {}, this.#error ? reasonOf(this.#error) : `The ${server} is not answering, or the link is slow.`),
      this.view && ` This page is ${duration(Math.max(0, Date.now() - this.#askedAt) / 1000)} old.`,
      ' Trying again…',
    ];
  }

  askSoon() {
    this.#askAgain = this.#asking;
    if (this.#asking) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#ask(), period / 20);
  }

  async #ask() {
    if (document.hidden) return;
    this.#asking = true;
    const askedAt = Date.now();
    try {
      this.view = await fetchJSON(this.#url(), {signal: AbortSignal.timeout(20 * period)});
      this.#askedAt = askedAt;
      this.#error = undefined;
    } catch (error) {
      this.#error = error;
    }
    this.#timer = setTimeout(() => this.#ask(), this.#pause(Date.now() - askedAt));
    this.#asking = false;
    this.#askAgain = false;
    this.#changed();
  }

  #pause(took) {
    // Asking again at once with a wrong password would lock this address out.
    if (this.#error) return this.#error.status === 401 ? 15 * period : period;
    return this.#askAgain ? period / 10 : Math.min(period, Math.max(period / 10, period - took));
  }
}

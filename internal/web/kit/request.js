// Requests to the server that the page came from.

// server is what a page calls that, in the attribute data-server of its root.
export const {server} = document.documentElement.dataset;

const reasons = {
  401: 'The password was not accepted.',
  429: 'Too many wrong passwords have come from this address, which others may share. That lapses within a minute.',
};

// Refusal is an answer that is not a success. Any other error means that no answer came.
export class Refusal extends Error {
  constructor(status, text) {
    super(reasons[status] ?? `The server answered with error ${status}: ${text.trim().slice(0, 300)}`);
    this.status = status;
  }
}

export const reasonOf = error => error instanceof Refusal ? error.message : `No connection to the ${server}.`;

// address takes pairs of a name and a value. It leaves out a password in the page's own URL, which fetch would refuse.
export function address(path, pairs = []) {
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(pairs);
  return url;
}

export async function fetchJSON(url, options) {
  const response = await fetch(url, {signal: AbortSignal.timeout(30000), ...options});
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

const retryAfter = 5000;

// Query holds the answer to one question, which changes as the user goes along.
export class Query {
  answer;
  failure;
  #question;
  #request;
  #askAgainAt;
  #changed;

  constructor(changed) {
    this.#changed = changed;
  }

  // follow asks url if the question is new, or if its answer is older than keepFor. A new question has no answer at first.
  follow(question, url, keepFor) {
    if (question === this.#question && Date.now() < this.#askAgainAt) return;
    if (question !== this.#question) {
      this.answer = undefined;
      this.failure = undefined;
    }
    this.#question = question;
    this.#ask(url, keepFor);
  }

  async #ask(url, keepFor) {
    const request = new AbortController();
    this.#request?.abort();
    this.#request = request;
    this.#askAgainAt = Date.now() + 12 * retryAfter;
    try {
      this.answer = {...await fetchJSON(url, {signal: request.signal}), url};
      this.failure = undefined;
    } catch (error) {
      if (request.signal.aborted) return;
      this.failure = reasonOf(error);
    }
    this.#askAgainAt = Date.now() + (this.failure ? retryAfter : keepFor);
    this.#changed();
  }
}

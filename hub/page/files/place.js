// What is being looked at is kept in the URL, so that it can be bookmarked and Back undoes each step.

export const tabs = {gateways: 'Gateways', rollouts: 'Roll-outs'};

// place returns the tab, and the parameters q, show, rollout, page and gateway, which the hub takes as they are.
export function place() {
  const [tab, ...query] = location.hash.slice(1).split('?');
  const params = Object.fromEntries(new URLSearchParams(query.join('?')));
  return {tab: Object.hasOwn(tabs, tab) ? tab : 'gateways', params};
}

// linkTo leaves out the parameters that are empty.
export function linkTo(tab, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#${tab}${query && '?' + query}`;
}

// linkWith is the present place with some parameters changed.
export function linkWith(changes) {
  const {tab, params} = place();
  return linkTo(tab, {...params, ...changes});
}

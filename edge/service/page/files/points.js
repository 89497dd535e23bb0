// The names of all points, which are fetched only for a search or a trend.
import {address, fetchJSON} from './kit/request.js';
import {missing} from './kit/search.js';

const keepFor = 30000;
let byDevice;
let askedAt = 0;

// allPoints returns a map from each device to its points, or undefined if that has yet to come. It calls arrived when one does.
export function allPoints(arrived) {
  if (Date.now() - askedAt > keepFor) {
    askedAt = Date.now();
    fetchJSON(address('points.json')).then(devices => {
      byDevice = new Map(devices.map(d => [d.name, d.points]));
      arrived();
    }, () => {
      askedAt = 0;
    });
  }
  return byDevice;
}

// pointFilter returns a function that keeps the points whose names have all the words. Devices share most names.
export function pointFilter() {
  const known = new Map();
  return (points, words) => points.filter(p => {
    const key = words + '\n' + p.name;
    if (!known.has(key)) known.set(key, missing(words, p.name).length === 0);
    return known.get(key);
  });
}

// Sends an action that the operator has confirmed, and says what became of it.
import {address, fetchJSON} from './kit/request.js';

// The gateway drops an action 10 seconds after its ticket was made.
const giveUp = 15000;

export const newID = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

const unknown = hint => ({tone: 'warning', text: 'Outcome unknown: it may or may not have been done.', hint});

// send returns a tone, a text and a hint, with `unanswered` set if the gateway may know more.
// Without a ticket nothing is run: the gateway answers as it did before, or else sees to it that the action never runs.
export async function send(action, ticket) {
  let answer;
  try {
    answer = await fetchJSON(address('action'), {
      method: 'POST',
      headers: {'Content-Type': 'application/json'},
      body: JSON.stringify({...action, ticket}),
      signal: AbortSignal.timeout(giveUp),
    });
  } catch (error) {
    // Even a refusal proves nothing, since a browser or a proxy may have sent the request twice.
    return {...unknown(error.status ? error.message : 'No answer came. The page does not send it again.'), unanswered: true};
  }
  const {error, result} = answer;
  if (!error) return {tone: 'ok', text: 'Done.', hint: result.answer !== undefined && `The device answered ${result.answer}.`};
  if (error.code === 'outcome_unknown') return unknown(error.message);
  if (error.code === 'expired' && !ticket) return {tone: 'fault', text: 'Not done.', hint: 'It did not get through in time.'};
  return {tone: 'fault', text: 'Not done.', hint: error.message};
}

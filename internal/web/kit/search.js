// Finds names as people type them on a phone: in any case and order, and with or without accents.

const plain = {ß: 'ss', ø: 'o', ł: 'l', đ: 'd', æ: 'ae', œ: 'oe', ı: 'i'};
const spelledOut = {ä: 'ae', ö: 'oe', ü: 'ue', ø: 'oe', å: 'aa'};

const replaced = (text, table) => text.replace(/[^\0-\x7f]/g, letter => table[letter] ?? letter);
const fold = text => replaced(text.toLowerCase().normalize('NFKD').replace(/\p{M}/gu, ''), plain);

export const wordsOf = typed => fold(typed).split(/\s+/).filter(Boolean);

// missing returns the words that text lacks. Both "kuhl" and "kuehl" are in "Kühl".
export function missing(words, text) {
  const spellings = fold(text + ' ' + replaced(text.normalize().toLowerCase(), spelledOut));
  return words.filter(word => !spellings.includes(word));
}

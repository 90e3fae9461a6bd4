/** Numbers and times as people read them. Times are in the browser's zone. */
const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];
const compact = new Intl.NumberFormat('en', { notation: 'compact' });
const timeFormat = (options) => new Intl.DateTimeFormat('en-GB', options).format;
const DAY = { day: 'numeric', month: 'short' };
const SECONDS = { hour: '2-digit', minute: '2-digit', second: '2-digit' };

export const count = (number) => number.toLocaleString('en');
export const shortCount = (number) => compact.format(number);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const day = timeFormat(DAY);
export const minute = timeFormat({ hour: '2-digit', minute: '2-digit' });
export const second = timeFormat({ ...SECONDS, timeZoneName: 'short' });
export const moment = timeFormat({ ...DAY, year: 'numeric', ...SECONDS });

/** In the largest unit of which there are at least two. */
export function span(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? UNITS.at(-1);
  return `${count(Math.round(ms / size))} ${unit}`;
}

export function relative(ms) {
  const aheadMs = ms - Date.now();
  return aheadMs >= 0 ? `in ${span(aheadMs)}` : `${span(-aheadMs)} ago`;
}

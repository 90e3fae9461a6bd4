export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const perSecond = (count, ms) => Math.round((count * 1000) / Math.max(ms, 1));
export const rounded = (value, digits = 2) => Number(value.toFixed(digits));
export const ascending = (values) => values.toSorted((a, b) => a - b);
export const percentile = (sorted, share) => sorted[Math.ceil(share * sorted.length) - 1];

export function median(values) {
  const sorted = ascending(values);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

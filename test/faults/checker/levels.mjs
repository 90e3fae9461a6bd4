/** Whether what a soak measures has levelled off. */

// What grows steadily from zero is 67% higher in the last third than in the middle one.
const TOLERANCE = 0.2;
const FEWEST_SAMPLES = 6;

/** The first third is warm-up. The last third's mean may exceed the middle one's by 20% and `slack`. */
export function levelOf(samples, slack) {
  const third = Math.floor(samples.length / 3);
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const middle = mean(samples.slice(-2 * third, -third));
  const last = mean(samples.slice(-third));
  return { middle, last, isLevel: samples.length >= FEWEST_SAMPLES && last <= middle * (1 + TOLERANCE) + slack };
}

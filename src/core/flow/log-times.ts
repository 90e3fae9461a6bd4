/**
 * Kafka finds a time in a log as the first record that is stamped later. If a broker's clock was ahead for a moment, that
 * is a record of the moment, and a range that ended there would miss all that came after it.
 */

/**
 * Where a range that includes `throughMs` ends. `first` is Kafka's answer, and `end` the log's. It looks at offsets twice
 * as far on each time, so it finds any run of earlier stamps that is as long as the later ones before it.
 */
export async function endOfTime(
  { first, end }: { first: number; end: number },
  throughMs: number,
  stampAt: (offset: number) => Promise<number>,
): Promise<number> {
  let [within, beyond] = [first - 1, first];
  for (let step = 1; first + step < end + step / 2; step *= 2) {
    const offset = Math.min(first + step, end - 1);
    if (offset > first && (await stampAt(offset)) <= throughMs)
      [within, beyond] = [offset, Math.min(first + 2 * step, end)];
  }
  while (beyond - within > 1) {
    const middle = Math.floor((within + beyond) / 2);
    if ((await stampAt(middle)) <= throughMs) within = middle;
    else beyond = middle;
  }
  return beyond;
}

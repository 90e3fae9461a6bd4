import { createHash } from 'node:crypto';

/** The same name gives the same choices. Timing still differs from run to run. */
export function seeded(name) {
  let draws = 0;
  const next = () => createHash('md5').update(`${name}/${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low, high) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (probability) => next() < probability,
    pick: (items) => items[between(0, items.length - 1)],
    shuffle: (items) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

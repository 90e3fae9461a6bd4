export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  let group: T[] | undefined;
  let lastKey: K | undefined;
  for (const item of items) {
    const key = keyOf(item);
    // Neighbours mostly share their key.
    if (!group || key !== lastKey) group = groups.get(key);
    lastKey = key;
    if (group) group.push(item);
    else {
      group = [item];
      groups.set(key, group);
    }
  }
  return groups;
}

/** `lists.flat()`, which is far slower where the lists are few and long. */
export function joined<T>(lists: readonly (readonly T[])[]): T[] {
  return ([] as T[]).concat(...lists);
}

/** Splits a list, in order, into pieces within both limits. An item larger than `limit.bytes` stands alone. */
export function* chunks<T>(
  items: readonly T[],
  limit: { count: number; bytes: number },
  bytesOf: (item: T) => number,
): Generator<T[]> {
  let start = 0;
  let bytes = 0;
  for (let index = 0; index < items.length; index++) {
    const size = bytesOf(items[index] as T);
    if (index > start && (index - start >= limit.count || bytes + size > limit.bytes)) {
      yield items.slice(start, index);
      start = index;
      bytes = 0;
    }
    bytes += size;
  }
  if (start < items.length) yield items.slice(start);
}

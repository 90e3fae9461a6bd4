import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReleaseQueue } from '../../../src/processors/release/queue.js';

const ALL = { count: Infinity, bytes: Infinity };

test('no commit passes an entry that is unsent, whatever is dropped and read again', () => {
  const step = fc.record({ is: fc.constantFrom('add', 'take', 'send', 'evict', 'read'), pick: fc.nat(99) });
  const property = fc.property(fc.array(step, { minLength: 60, maxLength: 60 }), (steps) => {
    // One entry per offset. Its body is its offset, and its destination that offset's parity.
    const log = [];
    const sent = new Set();
    const taken = [];
    let committed = 0;
    const commit = (offset) => {
      expect(log.slice(0, offset).filter(({ body }) => !sent.has(body[0]))).toEqual([]);
      committed = Math.max(committed, offset);
    };
    const claim = { revoked: new AbortController().signal, commit };
    const queue = new ReleaseQueue(() => {});
    const act = {
      add(pick) {
        const offset = log.length;
        for (let n = 0; n <= pick % 3; n++) log.push({ dueAt: (pick * (n + 1)) % 7, body: Buffer.from([log.length]) });
        queue.add({ claim, records: [{ offset }], nextOffset: log.length, bytes: 10 }, log.slice(offset), 3);
      },
      take: (pick) => taken.push(...queue.take(pick % 8, ALL)),
      send(pick) {
        for (const held of taken.splice(pick % taken.length, 1)) {
          sent.add(held.body[0]);
          queue.done(held);
        }
      },
      evict(pick) {
        const held = taken[pick % taken.length];
        if (held && queue.evict(held, { partition: held.body[0] % 2, partitions: 2 }))
          taken.splice(taken.indexOf(held), 1);
      },
      read(pick) {
        const gap = queue.nextGap();
        if (!gap) return false;
        const to = Math.min(gap.from + 1 + (pick % 3), gap.to);
        const isOwed = ({ dueAt, body }) => dueAt <= gap.lastDueAt && body[0] % 2 === gap.partition;
        queue.refill(gap, log.slice(gap.from, to).filter(isOwed), to);
        return true;
      },
    };
    for (const { is, pick } of steps) act[is](pick);
    do {
      act.take(7);
      while (taken.length > 0) act.send(0);
    } while (act.read(0));
    expect({ committed, sent: sent.size, bytes: queue.bytes }).toEqual({
      committed: log.length,
      sent: log.length,
      bytes: 0,
    });
  });
  fc.assert(property, { seed: 15, numRuns: 150 });
});

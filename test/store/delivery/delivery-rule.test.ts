import fc from 'fast-check';
import { expect, test } from 'vitest';
import { contentDigest, idempotencyKey, novelty } from '../../../src/core/flow/identity.js';
import { sameDelivery } from '../../../src/store/delivery/delivery-rule.js';
import { addToLedger, readPriors } from '../../../src/store/delivery/ledger.js';
import { tables } from '../support.js';

const bytes = fc.nat(2).map((n) => Buffer.alloc(16, n));
const delivery = fc
  .record({
    id: fc.constantFrom('a', 'A'),
    kind: fc.constantFrom('k', 'other'),
    payload: fc.constantFrom(null, Buffer.from('1')),
    target: fc.constant(null),
    headers: fc.constant([]),
    generation: bytes,
    commandId: bytes,
    dueAt: fc.constantFrom(1000, 2000, 90_000),
    replaces: fc.boolean(),
    isOccurrence: fc.boolean(),
  })
  .map((d) => ({ ...d, occurrence: d.isOccurrence ? d.dueAt : 0 }));
const outcome = fc.constantFrom('delivered', 'pending', 'cancelled', 'dead');
const ledger = fc.uniqueArray(fc.record({ delivery, outcome }), { selector: (row) => idempotencyKey(row.delivery) });
const recorded = (rows) => rows.map((row) => ({ ...row, attempts: 1, rerun: 0 }));

test('the rows that Postgres picks give the verdict that the whole ledger gives', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  const verdicts = new Set();
  const property = fc.asyncProperty(ledger, ledger, async (ours, theirs) => {
    await sql.run('rollback; begin');
    await addToLedger(sql, 1, recorded(ours));
    await addToLedger(sql, 2, recorded(theirs));
    for (const { delivery } of theirs) {
      const all = ours
        .map((row) => ({ ...row.delivery, outcome: row.outcome, digest: contentDigest(row.delivery) }))
        .filter(({ id }) => id === delivery.id);
      const verdict = novelty(delivery, await readPriors(sql, 1, [delivery]));
      expect(verdict).toEqual(novelty(delivery, all));
      verdicts.add(verdict.is);
    }
  });
  await fc.assert(property, { seed: 14, numRuns: 150 });
  expect([...verdicts].sort()).toEqual(['conflict', 'duplicate', 'new', 'undecided']);
});

test('rows are the same delivery just when they share a group and an idempotency key', async ({ onTestFinished }) => {
  const { sql } = await tables(onTestFinished);
  const property = fc.asyncProperty(ledger, ledger, async (ours, theirs) => {
    await sql.run('rollback; begin');
    await addToLedger(sql, 1, recorded(ours));
    await addToLedger(sql, 2, recorded(theirs));
    const pairs = (where) => sql.rows(`select from {ns}.ledger a, {ns}.ledger b where ${where}`);
    const keys = new Set(ours.map((row) => idempotencyKey(row.delivery)));
    const shared = theirs.filter((row) => keys.has(idempotencyKey(row.delivery)));
    expect(await pairs(sameDelivery('a', 'b'))).toHaveLength(ours.length + theirs.length);
    expect(await pairs(`b.group_no = 2 and ${sameDelivery('a', 'b', '1')}`)).toHaveLength(shared.length);
  });
  await fc.assert(property, { seed: 14, numRuns: 100 });
});

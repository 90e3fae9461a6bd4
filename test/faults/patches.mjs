/** Builds with one safeguard removed, each with the faults that expose it and the rule that it must then break. */
const RELEASE = 'dist/processors/release/release.js';
const DECISION = 'dist/processors/release/decision.js';
const BOUNDARY = 'dist/store/user-transactions/boundary.js';

export const MUTANTS = {
  'offsets-first': {
    breaks: 'lost',
    kinds: ['kill-consumers-mid-write'],
    patches: [
      {
        file: 'dist/consumers/intake/lane.js',
        find: 'const batches = await reader.poll(signal);',
        put: `const batches = await reader.poll(signal);
          await Promise.all(batches.map(({ claim, nextOffset }) => claim.commit(nextOffset)));`,
      },
    ],
  },
  'no-conflict-check': {
    breaks: 'repeated',
    kinds: ['drop-commit-reply'],
    patches: [
      {
        file: 'dist/consumers/outcomes/ledger-writer.js',
        find: 'novelty(delivery, known, { rerun, isVoid, observes, restores })',
        put: "{ is: 'new' }",
      },
      {
        file: 'dist/store/delivery/ledger.js',
        find: 'await tx.run(text, values);',
        put: "await tx.run(text + ' on conflict do nothing', values);",
      },
    ],
  },
  'no-watermark': {
    breaks: 'cancel-ignored',
    kinds: ['stall-marks'],
    patches: [{ file: DECISION, find: 'needsMs > view.watermarkMs', put: 'false' }],
  },
  'no-leader-check': {
    breaks: 'cancel-ignored',
    kinds: ['cut-broker-from-controller'],
    // The fault misses when the last hop goes to the stale broker, or the election is slow.
    tries: 4,
    patches: [
      {
        file: 'dist/kafka/admin/leaders.js',
        find: 'const views = new Map();',
        put: `await cluster.describe(topics);
          return {
            led: partitions.map(({ topic, partition }) => ({ topic, partition, isConfirmed: true })),
            partitionCounts: new Map(topics.map((topic) => [topic, cluster.cachedCount(topic, Infinity)])),
          };
          const views = new Map();`,
      },
    ],
  },
  'early-release': {
    breaks: 'early',
    kinds: ['skew-clocks'],
    patches: [
      { file: RELEASE, find: '.take(startedAt,', put: '.take(startedAt + 1000,' },
      { file: DECISION, find: 'item.dueAt > view.nowMs', put: 'item.dueAt > view.nowMs + 1000' },
    ],
  },
  // Ordered reminders are released in order, but a group makes their attempts as it would any others.
  'no-lines': {
    breaks: 'order',
    kinds: ['kill-consumer'],
    patches: [
      { file: 'dist/core/flow/order.js', find: 'function lineOf(content) {', put: 'function lineOf() { return null;' },
    ],
  },
  // Handlers get the raw connection, with no guard against a commit. The unruly ones expose it, whatever the fault.
  'no-boundary': {
    breaks: 'torn',
    kinds: ['malformed-records'],
    patches: [
      { file: BOUNDARY, find: 'call(this.#txFor(loan))', put: 'call(this.client)' },
      { file: BOUNDARY, find: 'get opening() {', put: 'get opening() { return [];' },
      { file: BOUNDARY, find: 'get closing() {', put: 'get closing() { return [];' },
    ],
  },
  // `lag` counts a wait from the reminder's last hop, and not from its due time.
  'restarted-clock': {
    breaks: 'understated',
    kinds: ['kill-all-ripen'],
    patches: [{ file: 'dist/ops/lag/backlog.js', find: 'Math.max(dueAt, positionMs(position))', put: 'Infinity' }],
  },
  // A service's inbox never finds a key.
  'no-inbox': {
    workload: 'services',
    breaks: 'repeated',
    kinds: ['kill-between-commits'],
    patches: [{ file: 'dist/store/service/inbox.js', find: 'if (keys.length === 0)', put: 'if (true)' }],
  },
};

/** Builds with one safeguard removed, each with the faults that expose it and the rule that it must then break. */
const RELEASE = 'dist/processors/release/release.js';
const DECISION = 'dist/processors/release/decision.js';
const LAG_GROUPS = 'dist/store/admin/lag-groups.js';
const BOUNDARY = 'dist/store/user-transactions/boundary.js';

export const MUTANTS = {
  'offsets-first': {
    breaks: 'lost',
    kinds: ['kill-consumers-mid-write'],
    patches: [
      {
        file: 'dist/consumers/intake/lane.js',
        find: 'const arrived = await inOrder(',
        put: `await Promise.all(batches.map(({ claim, nextOffset }) => claim.commit(nextOffset)));
          const arrived = await inOrder(`,
      },
    ],
  },
  'no-conflict-check': {
    breaks: 'repeated',
    kinds: ['drop-commit-reply'],
    patches: [
      {
        file: 'dist/consumers/outcomes/ledger-writer.js',
        find: 'novelty(delivery, known, arrival)',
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
    brokerCount: 3,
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
      { file: RELEASE, find: 'const AHEAD_MS = 50;', put: 'const AHEAD_MS = 1000;' },
      { file: 'dist/processors/release/decided.js', find: 'item.dueAt - aheadMs', put: 'heardAt' },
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
  // `lag` counts a pending reminder's wait from when the group read it. Every seed has a slow backlog that exposes this.
  'restarted-clock': {
    breaks: 'understated',
    kinds: ['malformed-records'],
    patches: [
      { file: LAG_GROUPS, find: 'min(least(ready_ms, since_ms))', put: 'min(ready_ms)' },
      {
        file: LAG_GROUPS,
        find: 'then released_ms end',
        put: `then (select floor(date_part('epoch', max(recorded_at)) * 1000)::bigint from {ns}.ledger l
          where l.id = p.id and l.group_no = $1) end`,
      },
    ],
  },
  // `lag` has the right figures, and judges them by a limit that is too high.
  'lax-verdict': {
    breaks: 'false-green',
    kinds: ['malformed-records'],
    patches: [{ file: 'dist/ops/lag/lag.js', find: 'judge(figures, maxMs)', put: 'judge(figures, 60 * maxMs)' }],
  },
  // Calls that overlap in a transaction may make a second statement.
  'no-second-statement-check': {
    breaks: 'lost-update',
    kinds: ['malformed-records'],
    patches: [{ file: 'dist/store/user-transactions/overlap.js', find: 'if (this.#hasSecond)', put: 'if (false)' }],
  },
  'no-watcher-watermark': {
    breaks: 'cancel-ignored',
    kinds: ['kill-watcher-across-deadline'],
    patches: [{ file: 'dist/processors/watcher/at-release.js', find: 'if (watched.length === 0)', put: 'if (true)' }],
  },
  // A reader goes on from the offset that Kafka has, although the database has lost what came before it.
  'believes-kafka': {
    workload: 'recovery',
    breaks: 'lost',
    kinds: ['recover-amid-burst'],
    patches: [{ file: 'dist/runtime/lineage.js', find: 'savedMs === undefined ||', put: 'true ||' }],
  },
  // A service's inbox never finds a key.
  'no-inbox': {
    workload: 'services',
    breaks: 'repeated',
    kinds: ['kill-between-commits'],
    patches: [{ file: 'dist/store/service/inbox.js', find: 'if (keys.length === 0)', put: 'if (true)' }],
  },
};

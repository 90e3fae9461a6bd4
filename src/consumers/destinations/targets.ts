/**
 * Delivers reminders to the Kafka topics that they name as targets. It is a consumer group, run by `serve`, so it has the
 * ledger, retries and dead letters like any other. First attempts go in batches. What is ordered, or has a topic in
 * trouble, is sent singly from the queue.
 */
import type { Retry } from '../../core/flow/retry.js';
import { failedAttemptOf } from '../../core/input/target-headers.js';
import { TARGETS_GROUP } from '../../core/names.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import { cancelledBetween } from '../../store/flow/retry-chains.js';
import type { Ending } from '../attempts/outside.js';
import { joinGroup } from '../consumer.js';
import type { Targets } from '../group/group.js';
import type { Work } from '../outcomes/work.js';
import { ANY_KIND, Routes, type RunRoute, type Turns } from '../routes.js';
import { TargetWriter } from './target-writer.js';

export async function runTargets(rt: Running, options: { allowed: readonly string[]; retry: Retry | undefined }) {
  const writer = new TargetWriter(rt, options.allowed);
  const routes = new Routes({
    [ANY_KIND]: { run() {}, retry: options.retry, timeout: '30s', concurrency: { limit: 500 } },
  });
  const route = routes.byName.get(ANY_KIND) as RunRoute;
  route.forward = (delivery, context) => writer.sendOne(delivery, context);
  // Each topic is a key, so that one which is missing or slow holds back only itself.
  (route.turns as Turns).keyOf = (_, { target }) => target;
  const targets: Targets = {
    review: (works) => keepTrying(rt, 'read the marks', () => endSpentRetries(rt, works)),
    sendAll: (works) => sendAll(writer, works),
  };
  const run = await joinGroup(
    rt,
    { name: TARGETS_GROUP, routes, leaseMs: 30_000, maxPending: 10_000, targets },
    'oldest',
  );
  await run(rt.signal);
}

function* sendAll(writer: TargetWriter, works: readonly Work[]): Generator<[Work, Promise<Ending>]> {
  for (const { own, sent } of writer.sendMany(works)) {
    for (const work of own) {
      work.beginRun();
      yield [work, sent.then((done) => () => (done.has(work) ? work.finishRun(undefined) : work.putOff()))];
    }
  }
}

/** Ends the retries by header whose chain was cancelled, or whose gaps have run out. */
async function endSpentRetries({ db }: Running, works: readonly Work[]): Promise<void> {
  const retries = works.flatMap((work) => {
    // One that has had attempts was judged before the first, and may since have been redriven.
    const failed = work.attempts === 0 && failedAttemptOf(work.delivery.headers);
    return failed ? { work, failed } : [];
  });
  const chained = retries.filter(({ work, failed }) => work.delivery.replaces && failed.attempt > 1);
  const cancelled = await cancelledBetween(
    db,
    chained.map(({ work }) => work.delivery),
  );
  for (const { work, failed } of retries) {
    if (cancelled.has(work.delivery)) work.end('cancelled');
    else if (failed.isLast) work.giveUpAfter(failed.attempt, failed.error, work.delivery.dueAt);
  }
}

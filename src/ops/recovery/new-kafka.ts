/**
 * Recovers from a Kafka that is new, or has lost records. This is also how an installation moves to another cluster.
 *
 * Most of the state is in Postgres, and stays as it is: cancels, moves, parked reminders, each series' place, retries,
 * snoozes and the ledger. What Kafka alone held was the reminders in the tiers, those on `ready` that a group had yet to
 * read, and the commands that the router had yet to read. The catalog has a copy of each. So a recovery goes through the
 * catalog and the series, and puts back each reminder that stands and that some group lacks, at its first position and
 * under its first command id. It thus keeps its idempotency key, and whatever cancelled it still does.
 *
 * It writes only to Postgres, so `serve` need not run. Each step saves its place in the transaction that does its work.
 */

import { RipenError } from '../../core/errors.js';
import type { Runtime } from '../../runtime/context.js';
import { unnotedTopics } from '../../runtime/recreation.js';
import { raiseAlarm } from '../../store/installation/alarms.js';
import { readInstallation } from '../../store/installation/installation.js';
import { endLoss, type KafkaLoss, lockLoss, readLoss, savePlace } from '../../store/recovery/kafka-loss.js';
import { countToCheck } from '../../store/recovery/resending.js';
import { untilCatalogued } from '../changes/catching-up.js';
import { type Finding, iso } from './finding.js';
import { stepThroughCatalog, stepThroughSeries } from './resending.js';

const TOPICS_NAMED = 3;

export async function findNewKafka(rt: Runtime): Promise<Finding[]> {
  const { db, kafka, names } = rt;
  const topics = names.allTopics((await readInstallation(db)).ladder);
  const states = await kafka.admin.describeTopics(topics);
  const missing = topics.find((topic) => !states.some((state) => state.topic === topic));
  const stranger = missing ?? (await unnotedTopics(rt))[0]?.subject;
  if (stranger) {
    const cause = `topic "${stranger}" ${missing ? 'does not exist' : 'is not the one on record'}. Check KAFKA_BROKERS`;
    throw new RipenError('not-set-up', `${cause}. If this Kafka is new, run \`ripen setup\`, and then this again.`);
  }
  const loss = await readLoss(db);
  if (!loss) return [];
  const { commands, series } = await countToCheck(db);
  const named = loss.topics.length > TOPICS_NAMED ? `${loss.topics.length} topics` : loss.topics.join(', ');
  const beyondReach = whatIsBeyondReach(rt, loss);
  return [
    {
      title: `Kafka has lost what was in ${named}. That was noticed at ${iso(loss.noticedMs)}.`,
      plan: [
        `Go through about ${commands} commands in the catalog, and ${series} series.${loss.done > 0 ? ` ${loss.done} are done.` : ''}`,
        'Send again each reminder that waits, or that a group has yet to get, under its idempotency key.',
        ...(beyondReach ? [beyondReach] : []),
      ],
      async execute(progress, signal) {
        await recover(rt, loss, (done) => progress(done, Math.max(done, commands + series)), signal);
        if (beyondReach && !signal.aborted) return 'Once that is seen to, run `ripen dismiss alarms --execute`.';
      },
    },
  ];
}

/** Nothing that is left can tell whether there were any such commands. */
function whatIsBeyondReach(
  { names }: Runtime,
  { topics, noticedMs, routedMs, cataloguedMs }: KafkaLoss,
): string | undefined {
  if (cataloguedMs === null) {
    const what = `reminders that were scheduled before ${iso(noticedMs)}, and were due within the horizon`;
    return `No catalog had run, so these cannot be had back: ${what}. Schedule them again.`;
  }
  if (!topics.includes(names.schedule)) return undefined;
  const range = `between ${iso(Math.min(routedMs, cataloguedMs))} and ${iso(noticedMs)}`;
  return `Commands that the lost topic took ${range} may not have been read, and cannot be had back. If producers sent any, send them again.`;
}

async function recover(
  rt: Runtime,
  found: KafkaLoss,
  report: (done: number) => void,
  signal: AbortSignal,
): Promise<void> {
  const { db, names } = rt;
  if (found.cataloguedMs !== null && !found.topics.includes(names.schedule)) {
    await untilCatalogued(rt, 'A recovery needs all that is on `schedule`, so start `ripen serve` and try again.');
  }
  for (let isDone = false; !isDone; ) {
    if (signal.aborted) return;
    isDone = await db.transaction(async (tx) => {
      const loss = await lockLoss(tx);
      if (!loss) return true;
      const { rows, next } = await (loss.inSeries ? stepThroughSeries : stepThroughCatalog)(rt, tx, loss);
      report(loss.done + rows);
      if (next) {
        await savePlace(tx, next, loss.done + rows);
        return false;
      }
      const message = whatIsBeyondReach(rt, loss);
      if (message) await raiseAlarm(tx, { kind: 'loss', subject: `before ${iso(loss.noticedMs)}`, message });
      await endLoss(tx);
      return true;
    });
  }
}

/** Recovery from a service's database having gone back in time. `consumers/group/service-watch.ts` notices that. */
import type { Runtime } from '../../runtime/context.js';
import { addReplay, readPrunedBefore } from '../../store/delivery/replays.js';
import { countDelivered, type LostEffects, readLostEffects, restoreByReplay } from '../../store/recovery/services.js';
import { getReplay, planReplay } from '../replay.js';
import { type Finding, iso, type Progress, type RecoveryOptions } from './finding.js';

// An effect commits some time after its ledger row is written. Looking at too many is harmless: the inbox knows them.
const LONGEST_EFFECT_MS = 3_600_000;
// A broker's clock may be behind Postgres's.
const RELEASE_MARGIN_MS = 60_000;
const COUNT_TIMEOUT_MS = 3_600_000;
const FOLLOW_EVERY_MS = 500;

export async function findLostEffects(rt: Runtime, { group }: RecoveryOptions): Promise<Finding[]> {
  const lost = (await readLostEffects(rt.db)).filter((each) => each.group === (group ?? each.group));
  return Promise.all(lost.map((each) => findingOf(rt, each)));
}

async function findingOf(rt: Runtime, lost: LostEffects): Promise<Finding> {
  const { clock, db } = rt;
  const { group, groupNo } = lost;
  const doubted = { ...lost, fromMs: lost.fromMs - LONGEST_EFFECT_MS };
  const { count, firstDueMs } = await db.transaction((tx) => countDelivered(tx, groupNo, doubted), {
    timeoutMs: COUNT_TIMEOUT_MS,
  });
  const from = Math.max((firstDueMs ?? lost.fromMs) - RELEASE_MARGIN_MS, await readPrunedBefore(db), 0);
  const replay = await planReplay(rt, { group, from, to: lost.throughMs + RELEASE_MARGIN_MS });

  async function execute(progress: Progress, signal: AbortSignal): Promise<string | undefined> {
    const replayNo = await db.transaction(async (tx) => {
      const added = await addReplay(tx, replay, replay.ranges);
      await restoreByReplay(tx, added, doubted);
      return added;
    });
    for (; replay.canRun && !signal.aborted; await clock.sleep(FOLLOW_EVERY_MS, signal)) {
      const { read, records } = await getReplay(rt, replayNo);
      progress(read, records);
      if (read >= records) return undefined;
    }
    return `It goes on in the processes of group "${group}", as replay ${replayNo}.`;
  }
  return {
    title: `The database of group "${group}" has lost effects from between ${iso(lost.fromMs)} and ${iso(lost.throughMs)}.`,
    plan: [
      `Look for ${count} deliveries in its inbox, and run the missing ones again under their own keys.`,
      ...replay.warnings,
    ],
    execute,
  };
}

/** The part of the lag report for the stages that read a topic: the router, the tiers, release and the catalog. */
import { holdMs, type Ladder, readTiers, tierName } from '../../core/flow/ladder.js';
import { LANES } from '../../core/model.js';
import type { Role } from '../../core/roles.js';
import type { InRecord } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { arrivedLate, commandCounter, dueTimes, type Measure, measureBacklog, type Survey } from './backlog.js';
import type { Span } from './logs.js';
import { type Appended, releaseDueOut } from './release.js';
import type { StageLag } from './report.js';

// Shared among the partitions that hold anything.
const READ_BUDGET_BYTES = 8 << 20;
const READ_BYTES = { least: 16 << 10, most: 1 << 20 };

export async function topicStages(rt: Runtime, survey: Survey, ladder: Ladder, isRunning: (role: Role) => boolean) {
  const { names, wire } = rt;
  const { logs, nowMs } = survey;
  const tiersMs = readTiers(ladder);
  const [front, back, catalog, tiers, ...releases] = await Promise.all([
    logs.standing(names.frontGroup, [names.schedule]),
    logs.standing(names.routerGroup, [names.schedule]),
    logs.standing(names.catalogGroup, [names.schedule]),
    logs.standing(
      names.tierGroup,
      tiersMs.map((tierMs) => names.tier(tierMs)),
    ),
    ...LANES.map((lane) => logs.standing(names.releaseGroup(lane), [names.final(lane)])),
  ]);
  // A front reader that has never run will start where the back stands.
  const router = { unread: furthestBehind([...back.unread, ...(front.hasRead ? front.unread : [])]) };
  const hasCatalog = catalog.hasRead || isRunning('catalog');
  const spans = [router, catalog, tiers, ...releases].reduce((sum, { unread }) => sum + unread.length, 0);
  const bytes = Math.min(Math.max(Math.floor(READ_BUDGET_BYTES / spans), READ_BYTES.least), READ_BYTES.most);

  const stage = async (name: string, role: Role, unread: Span[], how: Omit<Measure, 'bytes'>): Promise<StageLag> => ({
    name,
    role,
    ...(await measureBacklog(survey, unread, { ...how, bytes })),
  });
  const commands: Omit<Measure, 'bytes'> = { size: commandCounter(wire), dueOut: ([head]) => head.timestamp };
  const size = async (record: InRecord) => (await dueTimes(wire, record))?.length;
  const releaseHead = async (records: readonly InRecord[]) => {
    const appended: Appended[] = [];
    for (const record of records) {
      appended.push({ appendedMs: record.timestamp, dueTimes: (await dueTimes(wire, record)) ?? [record.timestamp] });
    }
    return releaseDueOut(appended, { nowMs, running: isRunning('release') });
  };

  const stages = await Promise.all([
    stage('router', 'router', router.unread, commands),
    ...tiersMs.toReversed().map((tierMs) => {
      const unread = tiers.unread.filter(({ topic }) => topic === names.tier(tierMs));
      const dueOut: Measure['dueOut'] = ([head]) => head.timestamp + holdMs(tierMs);
      return stage(`tier ${tierName(tierMs)}`, 'tier', unread, { size, dueOut });
    }),
    ...LANES.map((lane, index) => {
      const name = lane === 'bulk' ? 'release bulk' : 'release';
      return stage(name, 'release', releases[index]?.unread ?? [], {
        size,
        dueOut: releaseHead,
        since: (records) => arrivedLate(wire, records),
      });
    }),
    ...(hasCatalog ? [stage('catalog', 'catalog', catalog.unread, commands)] : []),
  ]);
  return { stages, hasCatalog };
}

/** The longest span in each partition of one topic. */
function furthestBehind(spans: readonly Span[]): Span[] {
  const longestLast = spans.toSorted((a, b) => b.offset - a.offset);
  return [...new Map(longestLast.map((span) => [span.partition, span])).values()];
}

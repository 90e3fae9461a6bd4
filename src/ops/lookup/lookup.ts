import type { AwaitingGroup } from '../../core/history/awaiting.js';
import {
  anchorOf,
  groupsThatLack,
  HISTORY_COMMANDS,
  type Situation,
  type Story,
  tellStory,
  unhandledSince,
} from '../../core/history/story.js';
import { checkText, MAX_ID_BYTES } from '../../core/input/limits.js';
import { LANES } from '../../core/model.js';
import type { Runtime } from '../../runtime/context.js';
import { readAudit } from '../../store/admin/audit.js';
import { readMissed } from '../../store/admin/lookup.js';
import { findOwed, findWhereabouts, readListeners } from '../../store/admin/lookup-groups.js';
import { readErasures } from '../../store/flow/erasures.js';
import { mayBeLost } from '../../store/recovery/kafka-loss.js';
import { findEvent } from '../../store/watchers/watched.js';
import { LIVE_WITHIN_MS } from '../groups.js';
import { catalogLag } from './catalog-lag.js';
import { gatherFacts } from './facts.js';

/** What is scheduled under an id, and what became of it. Undefined if Postgres holds no trace of it, or none yet. */
export async function lookUp(rt: Runtime, id: string): Promise<Story | undefined> {
  checkText(id, 'id', MAX_ID_BYTES);
  const lag = catalogLag(rt);
  const nowMs = Math.floor(rt.clock.now());
  const [known] = await gatherFacts(rt, [id], nowMs);
  const kind = known?.situation?.kind;
  const firedMs = known?.situation && unhandledSince(known.situation, nowMs);
  const owed = kind && firedMs !== undefined ? await findOwed(rt.db, kind, firedMs) : undefined;
  const awaitedBy = known?.situation ? await awaitingGroups(rt, id, known.situation) : [];
  const scheduled = known?.situation?.scheduled;
  const missed = scheduled?.rule ? await readMissed(rt.db, id, anchorOf(scheduled)) : undefined;
  const erasures = await readErasures(rt.db, [scheduled?.reminder ?? { id, tags: [] }]);
  const isLost = known?.situation !== undefined && (await isLostInKafka(rt, id, known.situation));
  const audit = await readAudit(rt.db, { ids: [id], tags: scheduled?.reminder.tags ?? [], limit: HISTORY_COMMANDS });
  const scheduledByEvent = await findEvent(rt.db, scheduled?.reminder.position);
  const cancelledByEvent = await findEvent(rt.db, known?.situation?.cancelledBy?.position);
  // The story comes last, because its parsed payload can take thirty times the room of the bytes.
  const catalog = await lag;
  const story = known && tellStory({ ...known.facts, owed, awaitedBy, erasures, missed, isLost, audit }, nowMs);
  return (
    story && {
      ...story,
      ...(scheduledByEvent && { scheduledByEvent }),
      ...(cancelledByEvent && { cancelledByEvent }),
      catalog,
    }
  );
}

/** A series keeps its place in Postgres, so it is never lost. */
async function isLostInKafka({ db, names }: Runtime, id: string, { state, scheduled, scheduledAt, dueAt }: Situation) {
  if ((state !== 'waiting' && state !== 'due') || scheduled?.rule || scheduledAt === null || dueAt === null)
    return false;
  return mayBeLost(
    db,
    { id, scheduledMs: scheduledAt, dueAt },
    LANES.map((lane) => names.ready(lane)),
  );
}

async function awaitingGroups({ db }: Runtime, id: string, situation: Situation): Promise<AwaitingGroup[]> {
  const { kind, scheduled, deliveries } = situation;
  const commandId = (scheduled?.reminder ?? deliveries[0])?.commandId;
  if (kind === null || !commandId) return [];
  const lacking = groupsThatLack(situation, await readListeners(db, kind, LIVE_WITHIN_MS));
  if (!lacking) return [];
  const lanes = scheduled ? [scheduled.reminder.lane] : LANES;
  const awaiting: AwaitingGroup[] = [];
  for (const { createdMs, gainedMs, ...listener } of lacking.groups) {
    const where = await findWhereabouts(db, listener.group, {
      id,
      kind,
      lanes,
      commandId,
      releasedMs: lacking.firedMs,
    });
    // A group that gains a kind goes back only for what is owed.
    if (where === 'unread' && gainedMs > lacking.firedMs) continue;
    awaiting.push({ ...listener, where, joinedLater: createdMs > lacking.firedMs });
  }
  return awaiting;
}

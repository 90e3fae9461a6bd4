/**
 * Reads offsets only from a broker that is proven to lead the partition (see leaders.ts). A deposed leader reports an
 * end that is too low, and trusting it could lose a cancel.
 */

import { encodeBatch, recordBytes } from '../codec/batch-encoder.js';
import type { Cluster } from '../connection/cluster.js';
import { produce } from '../connection/data-requests.js';
import { check, unavailable } from '../connection/failures.js';
import type { Link } from '../connection/link.js';
import { keyOf } from '../partitions.js';
import type { Admin, OutRecord } from '../types.js';
import type { Leaders, Led } from './leaders.js';
import { offsetsAt } from './offsets.js';

/** Short, since a marker that is slow is better sent again, to whoever leads by then. */
const MARKER_TIMEOUT_MS = 2000;

export function provenOffsets(cluster: Cluster, leaders: Leaders): Pick<Admin, 'provenEnds' | 'provenOffsets'> {
  const { brokers } = cluster;
  const markerLinks = new Map<string, Link>();

  /** From the very brokers that were confirmed, whatever the cache has come to say meanwhile. */
  async function askConfirmed(led: Led[], at: 'end' | number): Promise<Map<string, number>> {
    const confirmed = led.filter(({ isConfirmed }) => isConfirmed);
    const found = await offsetsAt(cluster, confirmed, at, 'appended');
    return new Map(found.map((each) => [keyOf(each), each.offset]));
  }

  /**
   * The proof for when a replica is silent. An `acks=all` write is acknowledged only once every replica that could be
   * elected has fetched it from this broker, so none of them had taken over. Returns where each marker landed.
   */
  async function appendMarkers(led: Led[], marker: () => Promise<OutRecord>): Promise<Map<string, number>> {
    const landed = new Map<string, number>();
    if (led.length === 0) return landed;
    const record = await marker();
    const batch = encodeBatch([record], [recordBytes(record)], {
      timestampMs: brokers.settings.clock.now(),
      compress: false,
    });
    await cluster.perLeader(led, async (leader, own) => {
      const link = markerLinks.get(leader) ?? brokers.newLink(leader);
      markerLinks.set(leader, link);
      const batches = own.map((each) => ({ ...each, batch }));
      for (const answer of await link.send(produce(batches, MARKER_TIMEOUT_MS), 2 * MARKER_TIMEOUT_MS)) {
        check(answer, `write to topic "${answer.topic}"`);
        landed.set(keyOf(answer), answer.baseOffset);
      }
    });
    return landed;
  }

  return {
    provenEnds: (topic, partitions, marker) =>
      brokers.keepTrying(async () => {
        const { led, partitionCounts } = await leaders.find(partitions.map((partition) => ({ topic, partition })));
        const doubted = led.filter(({ isConfirmed }) => !isConfirmed);
        const [asked, marked] = await Promise.all([askConfirmed(led, 'end'), appendMarkers(doubted, marker)]);
        const ends = led.map((each) => {
          const end = asked.get(keyOf(each)) ?? marked.get(keyOf(each));
          if (end === undefined) throw unavailable(`Kafka at ${each.askAt} did not acknowledge ${keyOf(each)}.`);
          return end;
        });
        return { ends, partitionCount: partitionCounts.get(topic) ?? 0 };
      }),

    provenOffsets: (partitions, atMs) =>
      brokers.keepTrying(async () => {
        const found = await askConfirmed((await leaders.find(partitions)).led, atMs);
        return partitions.map((each) => found.get(keyOf(each)));
      }),
  };
}

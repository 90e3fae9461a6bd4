/** Kafka as `lag` sees it: where each reader stands, and the records that it has yet to commit. */

import { RipenError } from '../../core/errors.js';
import { readBookmark } from '../../core/flow/bookmark.js';
import { keyOf } from '../../kafka/partitions.js';
import type { InRecord, PartitionOffset, TopicPartition } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import { mirroredOffsets } from '../../store/flow/offsets.js';

// Reads that may be needed to get past transaction markers to a record.
const READS_FOR_A_HEAD = 4;

/** The offsets from `offset` up to but not including `end`. Never empty. */
export interface Span extends PartitionOffset {
  end: number;
}

export interface Sample {
  records: InRecord[];
  /** How many offsets the records stand for. */
  offsets: number;
}

export interface Standing {
  unread: Span[];
  /** Whether the reader has ever committed. */
  hasRead: boolean;
}

export class Logs {
  readonly #reads = new Map<string, Promise<Sample>>();

  private constructor(
    private readonly rt: Runtime,
    /** One for each partition that has a leader, even if it is empty. */
    private readonly spans: readonly Span[],
    /** The partitions that have no leader. They cannot be asked, so they count as empty. */
    readonly offline: TopicPartition[],
  ) {}

  static async open(rt: Runtime, topics: readonly string[]): Promise<Logs> {
    const { admin } = rt.kafka;
    const states = await admin.describeTopics(topics);
    const missing = topics.find((topic) => !states.some((state) => state.topic === topic));
    if (missing) {
      const message = `topic "${missing}" does not exist. Run \`ripen setup\`, or check RIPEN_NAMESPACE.`;
      throw new RipenError('not-set-up', message);
    }
    const all: TopicPartition[] = [];
    const offline: TopicPartition[] = [];
    for (const { topic, partitions } of states) {
      for (const { partition, leader } of partitions) (leader < 0 ? offline : all).push({ topic, partition });
    }
    const [starts, ends] = await Promise.all([admin.offsets(all, 'start'), admin.offsets(all, 'end')]);
    const spans = starts.map((start, index) => ({ ...start, end: ends[index]?.offset ?? 0 }));
    return new Logs(rt, spans, offline);
  }

  /** What the topic's partitions hold. */
  kept(topic: string): Span[] {
    return this.spans.filter((span) => span.topic === topic && isFilled(span));
  }

  /** How many records have ever been written to the topics, deleted ones included. */
  written(topics: readonly string[]): number {
    return this.spans.reduce((sum, { topic, end }) => sum + (topics.includes(topic) ? end : 0), 0);
  }

  /** Starts where the reader itself would: at Kafka's offset, else at the mirror's, else at the oldest record. */
  async standing(groupId: string, topics: readonly string[]): Promise<Standing> {
    const { db, kafka } = this.rt;
    const [mirrored, committed] = await Promise.all([mirroredOffsets(db, groupId), kafka.admin.committed(groupId)]);
    // A reader of `schedule` has got further than its offset while a Kafka transaction is open.
    const offsets = new Map([...mirrored, ...committed].map((each) => [keyOf(each), readBookmark(each).appliedTo]));
    const unread = topics
      .flatMap((topic) => this.kept(topic))
      .map((span) => ({ ...span, offset: Math.max(span.offset, offsets.get(keyOf(span)) ?? 0) }));
    return { unread: unread.filter(isFilled), hasRead: offsets.size > 0 };
  }

  /** The span's first records: about `maxBytes` of them, and at least one batch. Readers at one offset share a read. */
  head(span: Span, maxBytes: number): Promise<Sample> {
    const key = `${keyOf(span)}/${span.offset}/${span.end}/${maxBytes}`;
    const read = this.#reads.get(key) ?? this.#read(span, maxBytes);
    this.#reads.set(key, read);
    return read;
  }

  async #read(span: Span, maxBytes: number): Promise<Sample> {
    const { topic, partition } = span;
    const isolation = topic === this.rt.names.schedule ? 'uncommitted' : 'committed';
    let { offset } = span;
    let records: InRecord[] = [];
    for (let reads = 0; reads < READS_FOR_A_HEAD && records.length === 0 && offset < span.end; reads++) {
      const fetched = await this.rt.kafka.read({ topic, partition, offset }, maxBytes, isolation);
      records = fetched.records.filter((record) => record.offset < span.end);
      offset = Math.min(fetched.nextOffset, span.end);
    }
    return { records, offsets: offset - span.offset };
  }
}

function isFilled(span: Span): boolean {
  return span.offset < span.end;
}

/**
 * Writes what has fired to `ready`, one record per delivery, keyed and partitioned by id. The ledger relies on the order
 * of an id's records, so no other partition will do. Each partition therefore has an outlet of its own, and one that is
 * offline holds back only that outlet.
 */
import { chunks } from '../../core/lists.js';
import type { Delivery, Header } from '../../core/model.js';
import { TARGET_HEADER } from '../../core/names.js';
import { atMost } from '../../kafka/connection/waiting.js';
import { partitionFor } from '../../kafka/produce/partitioner.js';
import type { OutRecord } from '../../kafka/types.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import { OwedNotes } from '../../runtime/owed.js';
import type { Fired } from './decision.js';
import type { Queued, ReleaseQueue } from './queue.js';

const SEND_TIMEOUT_MS = 10_000;
const SEND_LIMIT = { count: 2500, bytes: 2 << 20 };
// A turn waits this long for its own sends, so that a slower Kafka gets fewer and larger ones.
const PATIENCE_MS = 50;
const STALLED_AFTER_MS = 750;

/** All that is kept of a reminder once it is decided. */
export class Outgoing implements OutRecord {
  readonly key: string;
  readonly headers: Header[] | undefined;
  readonly dueAt: number;
  readonly partition: number;
  /** Unset once it is evicted. */
  entry: Queued | undefined;
  sendAt = Infinity;

  constructor(
    { entry, delivery }: Fired,
    readonly value: Buffer,
    /** How many partitions the topic had when this one was chosen. */
    readonly partitions: number,
  ) {
    this.key = delivery.id;
    this.headers = headersOf(delivery);
    this.dueAt = delivery.dueAt;
    this.partition = partitionFor(delivery.id, partitions);
    this.entry = entry;
  }
}

/** What is bound for one partition, in order. */
interface Outlet {
  sending: Outgoing[];
  sendingSince: number;
  waiting: Outgoing[];
}

export class ReadySender {
  /** Only those that are sending. */
  readonly #outlets = new Map<number, Outlet>();
  readonly #drains = new Set<Promise<void>>();
  #partitions = 0;
  #failure: unknown;
  readonly #owed = new OwedNotes();

  constructor(
    private readonly topic: string,
    private readonly queue: ReleaseQueue,
    private readonly onSent: () => void,
  ) {}

  /** Does all that can be done before they are due. */
  async prepare(rt: Running, fired: readonly Fired[]): Promise<Outgoing[]> {
    if (fired.length === 0) return [];
    await this.#owed.note(rt, fired);
    const [values, partitions] = await keepTrying(rt, `prepare records for ${this.topic}`, () =>
      Promise.all([rt.wire.encodeDeliveries(fired), rt.kafka.writer.partitionCount(this.topic)]),
    );
    this.#partitions = partitions;
    return fired.map((each, index) => new Outgoing(each, values[index] as Buffer, partitions));
  }

  /** May resolve before Kafka has the records. The queue is told of each when it does. */
  async send(rt: Running, items: readonly Outgoing[]): Promise<void> {
    if (this.#failure) throw this.#failure;
    const opened: [number, Outlet][] = [];
    for (const item of items) {
      let outlet = this.#outlets.get(item.partition);
      if (!outlet) {
        outlet = { sending: [], sendingSince: 0, waiting: [] };
        this.#outlets.set(item.partition, outlet);
        opened.push([item.partition, outlet]);
      }
      outlet.waiting.push(item);
    }
    const drains = opened.map(([partition, outlet]) => {
      const drain: Promise<void> = this.#drain(rt, partition, outlet).then(
        () => void this.#drains.delete(drain),
        (error) => {
          this.#failure ??= error;
        },
      );
      this.#drains.add(drain);
      return drain;
    });
    await atMost(PATIENCE_MS, Promise.all(drains));
  }

  /** Makes room in the queue by evicting what stalled partitions hold in it. Returns whether there was any. */
  evictStalled(nowMs: number): boolean {
    const stalled = [...this.#outlets.values()].filter((outlet) => nowMs - outlet.sendingSince >= STALLED_AFTER_MS);
    // Nobody would gain by reading on.
    if (stalled.length >= this.#partitions) return false;
    let isFreed = false;
    for (const outlet of stalled) {
      // The send under way goes on, and its answer says that the partition is back. Its records will be there twice.
      for (const item of [...outlet.sending, ...outlet.waiting]) {
        if (!item.entry || !this.queue.evict(item.entry, item)) continue;
        item.entry = undefined;
        isFreed = true;
      }
      outlet.waiting = outlet.waiting.filter(({ entry }) => entry);
    }
    return isFreed;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#drains);
  }

  async #drain(rt: Running, partition: number, outlet: Outlet): Promise<void> {
    const { topic, queue } = this;
    while (outlet.waiting.length > 0) {
      outlet.sending = chunks(outlet.waiting, SEND_LIMIT, ({ value }) => value.length).next().value;
      outlet.waiting.splice(0, outlet.sending.length);
      outlet.sendingSince = rt.clock.now();
      // What was revoked is its next owner's to decide and send.
      const records = outlet.sending.filter(({ entry }) => !entry?.origin.claim.revoked.aborted);
      await keepTrying(rt, `write to ${topic} partition ${partition}`, () =>
        // Not compressed: any client must be able to read this topic, and plain kafkajs has no lz4.
        rt.kafka.writer.send({ topic, partition }, records, { timeoutMs: SEND_TIMEOUT_MS }),
      );
      for (const { entry } of outlet.sending) if (entry) queue.done(entry);
      rt.meter.count('released', 'release', records.length);
      this.onSent();
    }
    this.#outlets.delete(partition);
  }
}

/** The value holds every header. These few are repeated where tracers and other groups can see them. */
export function headersOf({ headers, target }: Delivery): Header[] | undefined {
  if (target === null && headers.length === 0) return undefined;
  const trace = headers.filter(({ name }) => name === 'traceparent' || name === 'tracestate');
  return target === null ? trace : [...trace, { name: TARGET_HEADER, value: Buffer.from(target) }];
}

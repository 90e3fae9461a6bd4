/** Writes deliveries to their target topics, and remembers which topics are in trouble. */
import { BoundedMemo } from '../../core/bounded-memo.js';
import { isRipenError } from '../../core/errors.js';
import { idempotencyKey } from '../../core/flow/identity.js';
import { orderKeyOf } from '../../core/flow/order.js';
import { PermanentError } from '../../core/flow/retry.js';
import { isOwnHeader } from '../../core/input/payload.js';
import {
  ATTEMPT_HEADER,
  ERROR_HEADER,
  PARTITION_HEADER,
  RETRY_HEADER,
  targetPartitionOf,
} from '../../core/input/target-headers.js';
import { groupBy } from '../../core/lists.js';
import type { Delivery } from '../../core/model.js';
import { IDEMPOTENCY_HEADER } from '../../core/names.js';
import { partitionFor } from '../../kafka/produce/partitioner.js';
import type { OutRecord } from '../../kafka/types.js';
import type { Runtime } from '../../runtime/context.js';
import type { RunContext } from '../handlers.js';
import { DEADLINE_MS } from '../outcomes/commit.js';

const SEND_TIMEOUT_MS = 10_000;
const TROUBLED_FOR_MS = 5000;
const TOPICS_REMEMBERED = 10_000;
const NOT_PASSED_ON = [ERROR_HEADER, RETRY_HEADER, PARTITION_HEADER];

interface Sending {
  delivery: Delivery;
  rerun: number;
}

export class TargetWriter {
  /** When each topic last failed, or zero once it is known to work. */
  readonly #troubledAt = new BoundedMemo<string, number>(TOPICS_REMEMBERED);

  constructor(
    private readonly rt: Runtime,
    private readonly allowed: readonly string[],
  ) {}

  /**
   * Begins a batch for each topic that is allowed and not in trouble. `sent` gives those that Kafka acknowledged, and never
   * rejects. So a lane waits once for a topic that has stopped answering, and not again until the topic works.
   */
  sendMany<T extends Sending>(items: readonly T[]): { own: T[]; sent: Promise<Set<T>> }[] {
    const topics = [...groupBy(items, ({ delivery }) => delivery.target ?? '')];
    const usable = topics.filter(([topic]) => this.#isAllowed(topic) && !this.#troubledAt.get(topic));
    return usable.map(([topic, own]) => ({ own, sent: this.#sendBatches(topic, own) }));
  }

  /** One attempt, whose error is the delivery's own. */
  async sendOne(delivery: Delivery, { idempotencyKey: key, signal }: RunContext): Promise<void> {
    const topic = delivery.target ?? '';
    if (!this.#isAllowed(topic)) {
      throw new PermanentError(`target topic ${JSON.stringify(topic)} is not allowed. Add it to RIPEN_TARGET_TOPICS.`);
    }
    const { clock, kafka, random } = this.rt;
    const count = await kafka.writer.partitionCount(topic).catch((error) => this.#failed(topic, error));
    const partition = partitionOf(delivery, count, random());
    if (partition >= count) throw new Error(`target topic "${topic}" has no partition ${partition}. It has ${count}.`);
    await kafka.writer
      .send({ topic, partition }, [recordOf(delivery, key)], { timeoutMs: SEND_TIMEOUT_MS, signal })
      .catch((error) => this.#failed(topic, error));
    if (clock.now() - (this.#troubledAt.get(topic) || Infinity) > TROUBLED_FOR_MS) this.#troubledAt.keep(topic, 0);
  }

  async #sendBatches<T extends Sending>(topic: string, items: readonly T[]): Promise<Set<T>> {
    const { clock, kafka, random } = this.rt;
    const noteTrouble = () => this.#troubledAt.keep(topic, clock.now());
    const timer = setTimeout(noteTrouble, DEADLINE_MS.short);
    const count = await this.#countPartitions(topic).catch(() => 0);
    if (count === 0) noteTrouble();
    const anywhere = random();
    const shares = count === 0 ? [] : [...groupBy(items, ({ delivery }) => partitionOf(delivery, count, anywhere))];
    const send = async ([partition, own]: [number, T[]]) => {
      const records = own.map(({ delivery, rerun }) => recordOf(delivery, idempotencyKey(delivery, rerun)));
      let written = 0;
      const options = { timeoutMs: SEND_TIMEOUT_MS, onWritten: (more: number) => (written += more) };
      await kafka.writer.send({ topic, partition }, records, options).catch((error) => {
        if (!isRipenError(error, 'invalid-input')) noteTrouble();
      });
      return own.slice(0, written);
    };
    const sent = await Promise.all(shares.filter(([partition]) => partition < count).map(send));
    clearTimeout(timer);
    return new Set(sent.flat());
  }

  /** Zero for a topic that is missing. The writer would wait a while for it to appear, and the whole lane with it. */
  async #countPartitions(topic: string): Promise<number> {
    const { admin, writer } = this.rt.kafka;
    if (this.#troubledAt.get(topic) === 0) return writer.partitionCount(topic);
    const [found] = await admin.describeTopics([topic]);
    if (found && !this.#troubledAt.get(topic)) this.#troubledAt.keep(topic, 0);
    return found?.partitions.length ?? 0;
  }

  #isAllowed(topic: string): boolean {
    return topic !== '' && this.rt.names.allowsTarget(this.allowed, topic);
  }

  #failed(topic: string, error: unknown): never {
    // A record that Kafka refuses says nothing against its topic.
    if (!isRipenError(error, 'invalid-input')) this.#troubledAt.keep(topic, this.rt.clock.now());
    // `ripen setup` makes Ripen's topics, not this one.
    throw isRipenError(error, 'not-set-up') ? new Error(`target topic "${topic}" does not exist.`) : error;
  }
}

/** `anywhere`, from 0 up to 1, places a record that has no key. A partition that was named may not exist. */
function partitionOf(delivery: Delivery, count: number, anywhere: number): number {
  const key = delivery.targetKey ?? orderKeyOf(delivery);
  return (
    targetPartitionOf(delivery.headers) ?? (key === null ? Math.floor(anywhere * count) : partitionFor(key, count))
  );
}

function recordOf({ id, replaces, targetKey, payload, headers: stored }: Delivery, key: string): OutRecord {
  const headers = stored.filter((header) => !isOwnHeader(header) && !NOT_PASSED_ON.includes(header.name));
  // A retry that was given an id keeps it, so that the consumer sends it back with the rest.
  const namesChain = replaces && headers.some(({ name }) => name === ATTEMPT_HEADER);
  if (namesChain) headers.push({ name: 'ripen-id', value: Buffer.from(id) });
  headers.push({ name: IDEMPOTENCY_HEADER, value: Buffer.from(key, 'latin1') });
  return { key: targetKey, value: payload, headers };
}

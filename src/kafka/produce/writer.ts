/**
 * The produce loop. It takes the place of kafkajs's producer, which can acknowledge a record that was never written.
 */

import { isRipenError, RipenError } from '../../core/errors.js';
import { LONGEST_TIMER_MS } from '../../core/ports.js';
import { FIRST_CONTACT_MS } from '../connection/brokers.js';
import type { Cluster } from '../connection/cluster.js';
import { produce } from '../connection/data-requests.js';
import { backoffMs, Code, closed, isTransient, refusal, unavailable } from '../connection/failures.js';
import type { Link } from '../connection/link.js';
import { atMost, oncePerTurn } from '../connection/waiting.js';
import { keyOf } from '../partitions.js';
import type { OutRecord, SendOptions, TopicPartition, Writer } from '../types.js';
import { Fences } from './fence.js';
import { type Send, SendQueue, type Shipment } from './send-queue.js';

const REPLICATION_TIMEOUT_MS = 5000;
const REPLY_TIMEOUT_MS = REPLICATION_TIMEOUT_MS + 2000;
const REQUEST_BYTES = 4 * 2 ** 20;
/** A broker serves one request per connection at a time, so a slow partition would hold up a lone link. */
const LINKS_PER_BROKER = 4;
const COUNT_MAX_AGE_MS = 3000;
const COUNT_WAIT_MS = 250;

/** The links to one broker. */
interface Pool {
  idle: Link[];
  inUse: number;
  /** How many links are waiting out a throttle. A quota covers them all, so nothing is sent meanwhile. */
  throttled: number;
}

/**
 * Each partition has a queue with at most one batch in flight. At the end of each turn of the event loop, the queues
 * that are ready go out in one request per broker. Nothing lingers: batches grow while the previous one is in flight.
 */
export class BatchingWriter implements Writer {
  readonly #cluster: Cluster;
  readonly #fences: Fences;
  readonly #queues = new Map<string, SendQueue>();
  readonly #ready = new Set<SendQueue>();
  readonly #pools = new Map<string, Pool>();
  readonly #bySignal = new WeakMap<AbortSignal, Set<Send>>();
  readonly #flushSoon = oncePerTurn(() => this.#flush());
  #closed = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#fences = new Fences(cluster.brokers);
  }

  send(to: TopicPartition, records: readonly OutRecord[], options: SendOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw closed();
      if (options.signal?.aborted) throw abandoned();
      if (records.length === 0) return resolve();
      const { brokers } = this.#cluster;
      const queue = this.#queueFor(to);
      const sameSignal = options.signal && this.#watch(options.signal);
      const timeoutMs = Math.min(options.timeoutMs, LONGEST_TIMER_MS);
      const firstMs = brokers.contacted ? timeoutMs : Math.min(timeoutMs, FIRST_CONTACT_MS);
      const expire = () => send.settle(brokers.outage(queue.lastError));
      let timer = setTimeout(() => {
        if (brokers.contacted && firstMs < timeoutMs) timer = setTimeout(expire, timeoutMs - firstMs);
        else expire();
      }, firstMs);
      const send: Send = {
        records: records.slice(),
        compress: options.compress ?? false,
        failFast: options.failFast ?? false,
        written: 0,
        onWritten: options.onWritten,
        settle(error) {
          clearTimeout(timer);
          queue.sends.delete(send);
          sameSignal?.delete(send);
          if (error === undefined) resolve();
          else reject(error);
        },
      };
      sameSignal?.add(send);
      queue.sends.add(send);
      if (!queue.busy) this.#release(queue);
    });
  }

  async partitionCount(topic: string): Promise<number> {
    const cluster = this.#cluster;
    const recent = cluster.cachedCount(topic, COUNT_MAX_AGE_MS);
    if (recent !== undefined) return recent;
    let count = cluster.cachedCount(topic, Infinity);
    if (count === undefined) return cluster.brokers.keepTrying(() => cluster.lookUp(topic));
    // Partitions are only ever added, so an old count still names real ones. An outage is for the send to wait out.
    const renewed = cluster.lookUp(topic).then((fresh) => (count = fresh));
    await atMost(COUNT_WAIT_MS, renewed);
    return count;
  }

  /** Fails what is not yet acknowledged. */
  close(): void {
    this.#closed = true;
    for (const queue of this.#queues.values()) queue.failAll(closed());
  }

  #queueFor(to: TopicPartition): SendQueue {
    const key = keyOf(to);
    const queue = this.#queues.get(key) ?? new SendQueue(to);
    this.#queues.set(key, queue);
    return queue;
  }

  /** One listener per signal, however many sends share it. */
  #watch(signal: AbortSignal): Set<Send> {
    const known = this.#bySignal.get(signal);
    if (known) return known;
    const sends = new Set<Send>();
    this.#bySignal.set(signal, sends);
    signal.addEventListener('abort', () => {
      for (const send of sends) send.settle(abandoned());
    });
    return sends;
  }

  #release(queue: SendQueue): void {
    queue.busy = false;
    if (queue.sends.size === 0) return;
    this.#ready.add(queue);
    this.#flushSoon();
  }

  #flush(): void {
    const loads = new Map<string, { shipments: Shipment[]; bytes: number }>();
    for (const queue of this.#ready) {
      const leader = this.#cluster.leaderOf(queue);
      if (queue.sends.size === 0) {
        this.#ready.delete(queue);
      } else if (leader === undefined || !queue.fence) {
        this.#ready.delete(queue);
        void this.#recover(queue, 0);
      } else if (hasRoom(this.#poolFor(leader))) {
        const load = loads.get(leader) ?? { shipments: [], bytes: 0 };
        loads.set(leader, load);
        if (load.bytes < REQUEST_BYTES) this.#load(queue, load);
        if (this.#ready.has(queue)) this.#flushSoon();
      }
    }
    for (const [leader, { shipments }] of loads) if (shipments.length > 0) void this.#ship(leader, shipments);
  }

  #load(queue: SendQueue, load: { shipments: Shipment[]; bytes: number }): void {
    try {
      const shipment = queue.pack(this.#cluster.brokers.settings.clock.now());
      load.shipments.push(shipment);
      load.bytes += shipment.batch.length;
      queue.busy = true;
      this.#ready.delete(queue);
    } catch (error) {
      queue.failOldest(error);
    }
  }

  #poolFor(leader: string): Pool {
    const pool = this.#pools.get(leader) ?? { idle: [], inUse: 0, throttled: 0 };
    this.#pools.set(leader, pool);
    return pool;
  }

  async #ship(leader: string, shipments: Shipment[]): Promise<void> {
    const pool = this.#poolFor(leader);
    const link = pool.idle.pop() ?? this.#cluster.brokers.newLink(leader);
    pool.inUse++;
    try {
      const answers = await link.send(produce(shipments, REPLICATION_TIMEOUT_MS), REPLY_TIMEOUT_MS);
      const codes = new Map(answers.map((answer) => [keyOf(answer), answer.errorCode]));
      for (const shipment of shipments) {
        const code = codes.get(keyOf(shipment));
        if (code === Code.none) {
          shipment.queue.acknowledge(shipment);
          this.#release(shipment.queue);
        } else if (code === undefined) {
          this.#failed(shipment, unavailable(`Kafka at ${leader} did not acknowledge ${keyOf(shipment)}.`));
        } else {
          this.#failed(shipment, refusal(code, `write to topic "${shipment.topic}"`));
        }
      }
    } catch (error) {
      for (const shipment of shipments) this.#failed(shipment, error);
      // Whatever silenced this link has probably silenced the idle ones, and each would cost a timeout of its own.
      for (const idle of pool.idle.splice(0)) idle.close();
    }
    if (link.throttledForMs > 0) {
      pool.throttled++;
      await this.#cluster.brokers.pause(link.throttledForMs);
      pool.throttled--;
    }
    pool.inUse--;
    pool.idle.push(link);
    if (this.#ready.size > 0) this.#flushSoon();
  }

  #failed(shipment: Shipment, error: unknown): void {
    const { queue } = shipment;
    if (!queue.fence?.raise()) {
      queue.fence = undefined;
      this.#fences.forget();
    }
    if (isTransient(error)) {
      queue.setBack(error);
      this.#cluster.forgetLeader(queue);
      void this.#recover(queue, backoffMs(queue.failures++));
      return;
    }
    if (isRipenError(error, 'invalid-input')) queue.narrow(shipment, error);
    else queue.failAll(error);
    this.#release(queue);
  }

  /** Holds the queue back until it has a leader and a fence, or all its sends have given up. */
  async #recover(queue: SendQueue, firstPauseMs: number): Promise<void> {
    queue.busy = true;
    for (let pauseMs = firstPauseMs; queue.sends.size > 0; pauseMs = backoffMs(queue.failures++)) {
      if (pauseMs > 0) await this.#cluster.brokers.pause(pauseMs);
      try {
        await this.#cluster.findLeader(queue);
        queue.fence ??= await this.#fences.next();
        break;
      } catch (error) {
        if (isTransient(error)) queue.setBack(error);
        else queue.failAll(error);
      }
    }
    this.#release(queue);
  }
}

function hasRoom({ inUse, throttled }: Pool): boolean {
  return inUse < LINKS_PER_BROKER && throttled === 0;
}

function abandoned(): RipenError {
  return new RipenError('closed', 'The send was abandoned before Kafka acknowledged it.');
}

/** Sends commands to the schedule topic, bundled per partition. Calls made close together share one flush. */
import { chunks } from '../core/lists.js';
import type { Command } from '../core/model.js';
import type { Writer } from '../kafka/types.js';
import type { Wire } from '../wire/types.js';
import { Placement } from './placement.js';

export const BUNDLE_LIMIT = { count: 1000, bytes: 256 << 10 };
// Beyond this, commands gather into larger bundles instead of more requests.
const FLUSHES_IN_FLIGHT = 4;
const COMPRESS_FROM_BYTES = 1024;

interface Flush {
  commands: Command[];
  acknowledged: Promise<void>;
  settle(result: Promise<void>): void;
}

/** An upper estimate of a command's encoded size. */
export function commandBytes(command: Command): number {
  let bytes = 64 + (command.payload?.length ?? 0) + (command.targetKey?.length ?? 0);
  let characters =
    command.id.length + command.kind.length + (command.repeat?.length ?? 0) + (command.target?.length ?? 0);
  for (const tag of command.tags) characters += tag.length + 1;
  for (const { name, value } of command.headers) bytes += 3 * name.length + (value?.length ?? 0) + 6;
  return bytes + 3 * characters;
}

export interface Destination {
  writer: Writer;
  wire: Wire;
  topic: string;
  timeoutMs: number;
  /** What these commands must wait for. If it rejects they are not sent. Later ones wait behind them. */
  before?(commands: readonly Command[]): Promise<void>;
}

export class Sender {
  #gathering: Flush | undefined;
  #dispatching = false;
  readonly #placement = new Placement();
  readonly #inFlight = new Set<Promise<unknown>>();

  constructor(private readonly to: Destination) {}

  /** Resolves on Kafka's acknowledgement. Commands for one partition are written in the order of the calls. */
  send(commands: readonly Command[]): Promise<void> {
    this.#gathering ??= newFlush();
    for (const command of commands) this.#gathering.commands.push(command);
    if (!this.#dispatching) {
      this.#dispatching = true;
      setImmediate(() => void this.#dispatch());
    }
    return this.#gathering.acknowledged;
  }

  /** Waits until every command sent so far is acknowledged or has failed. */
  async settled(): Promise<void> {
    await Promise.allSettled([this.#gathering?.acknowledged, ...this.#inFlight]);
  }

  /** Waits for those that are sent meanwhile too. */
  async drain(): Promise<void> {
    while (this.#dispatching || this.#inFlight.size > 0) {
      await this.settled();
      await new Promise(setImmediate);
    }
  }

  async #dispatch(): Promise<void> {
    while (this.#gathering) {
      if (this.#inFlight.size >= FLUSHES_IN_FLIGHT) await Promise.race(this.#inFlight);
      const flush = this.#gathering;
      this.#gathering = undefined;
      const handedOver = this.#handOver(flush);
      flush.settle(handedOver.then(async (sends) => void (await Promise.all(sends))));
      const settled: Promise<unknown> = flush.acknowledged.catch(() => {}).then(() => this.#inFlight.delete(settled));
      this.#inFlight.add(settled);
      // The next flush must not overtake this one on its way to the writer.
      await handedOver.catch(() => {});
    }
    this.#dispatching = false;
  }

  async #handOver({ commands: gathered, acknowledged }: Flush): Promise<Promise<void>[]> {
    const { writer, wire, topic, timeoutMs } = this.to;
    const [partitions] = await Promise.all([writer.partitionCount(topic), this.to.before?.(gathered)]);
    // Taken out, so that they can be collected while Kafka has yet to answer.
    const commands = gathered.splice(0);
    const byPartition = this.#placement.share(
      commands,
      partitions,
      acknowledged.catch(() => {}),
    );
    const encoded = await Promise.all(
      byPartition.map((list) =>
        Promise.all([...chunks(list, BUNDLE_LIMIT, commandBytes)].map((c) => wire.encodeCommands(c))),
      ),
    );
    return encoded.flatMap((records, partition) => {
      if (!records[0]) return [];
      const compress = (records[0].value?.length ?? 0) >= COMPRESS_FROM_BYTES;
      return writer.send({ topic, partition }, records, { timeoutMs, compress });
    });
  }
}

function newFlush(): Flush {
  let settle: Flush['settle'] = () => {};
  const acknowledged = new Promise<void>((resolve) => {
    settle = resolve;
  });
  return { commands: [], acknowledged, settle };
}

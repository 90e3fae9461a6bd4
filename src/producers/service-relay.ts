/**
 * Sends a service's outbox to `schedule`. Any number of processes may run this. They take turns under a lock, and each
 * turn sends the first rows and deletes them once Kafka has them all, so commands arrive in the order of the outbox.
 *
 * It polls, because LISTEN does not pass a transaction pooler and NOTIFY would make the service's commits queue.
 */
import { subjectOf } from '../core/flow/service-cancels.js';
import type { Command, RawRecord } from '../core/model.js';
import type { Clock } from '../core/ports.js';
import { keepRunning, type Supervision } from '../runtime/loops.js';
import { readOutboxRow } from '../runtime/service-commands.js';
import type { Transaction } from '../store/pg/sql.js';
import { finishTurn, hasCommands, type RelayedCancel, takeTurn } from '../store/service/outbox.js';
import type { Service } from '../store/service/service.js';
import type { Wire } from '../wire/types.js';
import { type Destination, Sender } from './sender.js';

const POLL_MS = { busy: 20, idle: 180, busyFor: 2000 };
// Shorter than a transaction may idle, which is how long a frozen relay keeps its turn.
const SEND_TIMEOUT_MS = 10_000;
const BACKLOG_COMMANDS = 1000;

export class ServiceRelay {
  readonly #sender: Sender;

  constructor(
    private readonly service: Service,
    private readonly to: Omit<Destination, 'timeoutMs'> & { clock: Clock },
  ) {
    this.#sender = new Sender({ ...to, timeoutMs: SEND_TIMEOUT_MS });
  }

  run(supervision: Supervision): Promise<void> {
    const { clock, signal } = supervision;
    let busyAt = -Infinity;
    return keepRunning(supervision, "relay the service's outbox", async () => {
      // There the relay of `serve` has the outbox.
      if ((await this.service.identify()).is === 'ripen') return clock.sleep(Infinity, signal);
      const sent = await this.step();
      if (sent > 0) busyAt = clock.now();
      if (sent >= BACKLOG_COMMANDS) return;
      await clock.sleep(clock.now() - busyAt < POLL_MS.busyFor ? POLL_MS.busy : POLL_MS.idle, signal);
    });
  }

  /** Takes one turn, if there is work and nobody else is at it. Returns how many commands it sent. */
  async step(): Promise<number> {
    const { db, known } = this.service;
    return known?.is === 'service' && (await hasCommands(db)) ? db.transaction((tx) => this.#turn(tx)) : 0;
  }

  async #turn(tx: Transaction): Promise<number> {
    const { wire, writer, topic } = this.to;
    const rows = await takeTurn(tx);
    if (rows.length === 0) return 0;
    const commands: Command[] = [];
    const cancels: RelayedCancel[] = [];
    const bad: RawRecord[] = [];
    for (const row of rows) {
      const read = await readOutboxRow(wire, row);
      bad.push(...read.bad);
      for (const command of read.commands) {
        commands.push(command);
        const subject = subjectOf(command);
        if (subject !== undefined) cancels.push({ seq: row.seq, atMs: row.atMs, subject, value: bare(wire, command) });
      }
    }
    await this.#sendInOrder(commands);
    // The router makes dead letters of them.
    await writer.send({ topic, partition: 0 }, bad, { timeoutMs: SEND_TIMEOUT_MS });
    await finishTurn(tx, rows, cancels);
    return commands.length + bad.length;
  }

  /** A cancel by kind goes to one partition, so only its time orders it among the commands of the others. */
  async #sendInOrder(commands: readonly Command[]): Promise<void> {
    const isAlone = (index: number) => commands[index]?.verb === 'cancelKind';
    for (let start = 0, end = 1; end <= commands.length; end++) {
      const isBreak = isAlone(end - 1) || isAlone(end);
      if (!isBreak && end < commands.length) continue;
      await this.#sender.send(commands.slice(start, end));
      if (isBreak) await this.to.clock.sleep(2);
      start = end;
    }
  }
}

/** What is kept of a cancel or replace for the service's own handlers: nothing that a user wrote but the names. */
function bare(wire: Wire, command: Command): Buffer {
  const kept = { ...command, payload: null, headers: [], tags: [], target: null, targetKey: null };
  return wire.encodeStoredCommands([kept]).value as Buffer;
}

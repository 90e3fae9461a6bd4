/**
 * Keeps a client's plain calls behind its own committed `{ tx }`.
 *
 * In Ripen's database a command takes its position from the clock, so a plain call need only fall in a later millisecond.
 *
 * A command in a service's outbox gets its position only when it is relayed, so a plain call that follows its commit would
 * overtake it. The client therefore remembers the transactions that it has written to. A plain command whose order
 * matters waits until those of them that have committed are relayed. It never waits for one that is still open.
 */
import { RipenError } from '../core/errors.js';
import type { Command } from '../core/model.js';
import type { Clock } from '../core/ports.js';
import type { Sql } from '../store/pg/sql.js';
import { type OutboxWrite, readWriteStates } from '../store/service/outbox.js';
import { Footprint } from './call-order.js';

// A transaction with more commands is taken to concern every plain one.
const REMEMBERED_COMMANDS = 100;
const FORGET_EVERY_MS = 1000;
const POLL_MS = 10;
const TICK_MS = 2;

interface Written extends OutboxWrite {
  commands: readonly Command[] | undefined;
  footprint: Footprint | undefined;
}

export class OwnCommits {
  /** By transaction id. */
  readonly #written = new Map<string, Written>();
  #forgotAt = 0;
  #timedAt = -Infinity;

  constructor(private readonly parts: { serviceDb: Sql | undefined; clock: Clock; timeoutMs: number }) {}

  /** For a write in Ripen's database. */
  noteTimed(): void {
    this.#timedAt = performance.now();
  }

  /** For a write in a service's. */
  note(write: OutboxWrite, bundle: readonly Command[]): void {
    const earlier = this.#written.has(write.xid) ? this.#written.get(write.xid)?.commands : [];
    const commands =
      earlier && earlier.length + bundle.length <= REMEMBERED_COMMANDS ? [...earlier, ...bundle] : undefined;
    this.#written.set(write.xid, { ...write, commands, footprint: commands && new Footprint(commands) });
    const nowMs = this.parts.clock.now();
    if (Math.abs(nowMs - this.#forgotAt) < FORGET_EVERY_MS) return;
    this.#forgotAt = nowMs;
    // Only to bound the memory. A later note tries again.
    this.#unrelayed([...this.#written.values()]).catch(() => {});
  }

  /** Resolves when `commands` can no longer overtake. */
  async untilPassed(commands: readonly Command[]): Promise<void> {
    const { clock, timeoutMs } = this.parts;
    if (performance.now() - this.#timedAt < TICK_MS) await clock.sleep(TICK_MS);
    if (this.#written.size === 0) return;
    const later = new Footprint(commands);
    const deadline = clock.now() + timeoutMs;
    let awaited = await this.#unrelayed(
      [...this.#written.values()].filter((each) => each.footprint?.meets(later) ?? true),
    );
    while (awaited.length > 0) {
      if (clock.now() > deadline) {
        const cause = "this client's earlier commands are still in the service's outbox: see `ripen lag`";
        throw new RipenError('timeout', `${cause}. Nothing was sent, so try again.`);
      }
      await clock.sleep(POLL_MS);
      awaited = await this.#unrelayed(awaited);
    }
  }

  /** Those that have committed and are not relayed. It forgets those that are. */
  async #unrelayed(writes: readonly Written[]): Promise<Written[]> {
    const { serviceDb } = this.parts;
    const states = serviceDb && writes.length > 0 ? await readWriteStates(serviceDb, writes) : [];
    return writes.filter((write, index) => {
      // A later write of the transaction may have taken this one's place.
      if (states[index] === 'relayed' && this.#written.get(write.xid) === write) this.#written.delete(write.xid);
      return states[index] === 'waiting';
    });
  }
}

/** A steady stream of commands, so that reminders of every sort are on their way at each step of the upgrade. */
import { setTimeout as sleep } from 'node:timers/promises';

export const HORIZON_MS = 12_000;
const PARKED_MS = HORIZON_MS + 4000;
const ROUND_GAP_MS = 700;
// Two commands within a millisecond, one through Kafka and one through Postgres, have no order.
const COMMAND_GAP_MS = 5;

export type Send = (command: object) => Promise<void>;

export const idsOf = (name: string, count = 4) => Array.from({ length: count }, (_, index) => `${name}:${index}`);

async function sendRound(send: Send, name: string, round: number, hasOrder: boolean): Promise<void> {
  const common = { kind: ['batch', 'outside', 'single'][round % 3], ...(round % 4 === 3 && { tx: { holdMs: 0 } }) };
  const put = (sort: string, delayMs: number, fields = {}) =>
    send({ op: 'schedule', ids: idsOf(`${sort}-${name}`), version: 1, delayMs, ...common, ...fields });
  const change = (command: object) => sleep(COMMAND_GAP_MS).then(() => send({ ...common, ...command }));
  const delayMs = round % 2 === 0 ? HORIZON_MS - 1000 : PARKED_MS;
  const firstMs = Date.now() + delayMs;
  const putOrdered = (id: string, index: number) =>
    send({ op: 'schedule', ids: [id], version: 1, dueMs: firstMs - 20 * index, orderKey: name, ...common });
  await Promise.all([
    put('now', 0),
    put('near', HORIZON_MS - 1000),
    put('bulk', 6000, { lane: 'bulk' }),
    put('parked', PARKED_MS),
    ...(hasOrder ? idsOf(`ordered-${name}`).map(putOrdered) : []),
    put('cancelled', delayMs).then(() => change({ op: 'cancel', ids: idsOf(`cancelled-${name}`) })),
    put('tagged', delayMs, { tags: [name] }).then(() => change({ op: 'cancel', tag: name })),
    put('replaced', delayMs).then(() => change({ op: 'replace', ids: idsOf(`replaced-${name}`), version: 2, delayMs })),
  ]);
}

/** Ids are `<sort>-<name>-<round>:<index>`. */
export function startLoad(send: Send, name: string, hasOrder: boolean) {
  let rounds = 0;
  let isStopping = false;
  const ended = (async () => {
    for (; !isStopping; rounds++)
      await Promise.all([sendRound(send, `${name}-${rounds}`, rounds, hasOrder), sleep(ROUND_GAP_MS)]);
  })();
  // A failure is reported by the next call below.
  ended.catch(() => {});
  return {
    /** Resolves when this many more rounds have been acknowledged. */
    async goOnFor(count: number): Promise<void> {
      for (const last = rounds + count; rounds < last; ) await Promise.race([ended, sleep(50)]);
    },
    stop(): Promise<void> {
      isStopping = true;
      return ended;
    },
  };
}

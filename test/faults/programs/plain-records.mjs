/**
 * Commands that a stock client sends: as records with headers, as docs/protocol.md describes them, alone or in a Kafka
 * transaction, or as one event for the watcher.
 */
import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { withClient } from '../stock-client.mjs';

// Kafka aborts the transaction of a dead producer after this, which is long enough to span a fault.
const TRANSACTION_TIMEOUT_MS = 10_000;

function recordOf(op, reminder) {
  // The client sends again when a reply is lost, and only a command id makes the second copy harmless.
  const headers = { 'ripen-command-id': randomUUID() };
  if (op === 'cancel') return { key: reminder.id, value: null, headers };
  const fields = {
    kind: reminder.kind,
    delay: reminder.delay,
    'due-at': reminder.dueAt,
    repeat: JSON.stringify(reminder.repeat),
    tags: reminder.tags,
    lane: reminder.lane,
    'order-key': reminder.orderKey,
    'expires-after': reminder.expiresAfter,
    'keep-first': reminder.keepFirst,
    replace: op === 'replace',
    target: reminder.target,
    id: reminder.target && reminder.id,
  };
  for (const [name, value] of Object.entries(fields)) if (value) headers[`ripen-${name}`] = String(value);
  return { key: reminder.id, value: JSON.stringify(reminder.payload), headers };
}

function recordsOf({ op, tag, watched }, reminders, now) {
  if (watched)
    return [op === 'cancel' ? 'payments' : 'orders', [{ value: JSON.stringify(reminders), timestamp: now() }]];
  if (!tag) return ['schedule', reminders.map((reminder) => recordOf(op, reminder))];
  return ['schedule', [{ value: null, headers: { 'ripen-cancel-tag': tag, 'ripen-command-id': randomUUID() } }]];
}

/**
 * Resolves with the command's `status`, and the `error` if there was one. `kafkaTransaction` is `commit`, `abort` or
 * `abandon`. A command counts from its commit, so its `sentMs` is when the commit was asked for, after `openMs`.
 */
export async function sendPlain({ brokers, namespace }, command, reminders, now) {
  const { kafkaTransaction, openMs = 0 } = command;
  const [topic, messages] = recordsOf(command, reminders, now);
  const batch = { topic: `${namespace}.${topic}`, acks: -1, messages };
  // All to one partition. When kafkajs retries a send, it leaves out the brokers that have answered, so it drops the
  // records of a partition that has moved to one of them, and still reports success.
  const pick = randomInt(2 ** 16);
  const partitioner = ({ partitionMetadata }) => pick % partitionMetadata.length;
  const options = {
    createPartitioner: () => partitioner,
    ...(kafkaTransaction && { transactionalId: randomUUID(), transactionTimeout: TRANSACTION_TIMEOUT_MS }),
    retry: { retries: 3 },
  };
  let status = 'aborted';
  let committing;
  const withProducer = (work) => withClient(brokers, (kafka) => kafka.producer(options), work);

  async function send(producer) {
    if (!kafkaTransaction) {
      status = 'unknown';
      await producer.send(batch);
    } else {
      const transaction = await producer.transaction();
      await transaction.send(batch);
      if (kafkaTransaction === 'abort') return transaction.abort();
      if (kafkaTransaction === 'abandon') return;
      await sleep(openMs);
      status = 'unknown';
      committing = { sentMs: now() };
      await transaction.commit();
      // Kafka answers before it has written the commit to the partition. It admits a successor only afterwards.
      await withProducer((successor) => successor.transaction());
    }
    status = 'acked';
  }

  return withProducer(send).then(
    () => ({ status, ...committing }),
    (error) => ({ status, ...committing, error: error.message }),
  );
}

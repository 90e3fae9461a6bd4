// "Remind me in 3 hours" with snooze, and messages that disappear after 7 days.
import { createHash } from 'node:crypto';
import { transaction } from '../transaction.js';

// Ids are never erased, so the user's words stay out of them.
const digestOf = (text) => createHash('sha256').update(text).digest('base64url');

export async function openChat({ ripen, pool, push, keepFor = '7d' }) {
  await pool.query('create table if not exists messages (id serial primary key, author text not null, text text)');

  await ripen.consume({
    group: 'chat',
    handlers: {
      remind: { run: ({ payload }, { idempotencyKey }) => push(payload.user, payload.text, idempotencyKey) },
      // However many fall due together, they take one statement.
      disappear: {
        transactionBatch: (reminders, { tx }) =>
          tx.query('delete from messages where id = any($1)', [reminders.map(({ payload }) => payload.messageId)]),
      },
    },
  });

  // `replace` moves a reminder that is waiting, and sets one again that has fired.
  const remind = (user, text, delay) =>
    ripen.replace({
      id: `remind:${user}:${digestOf(text)}`,
      kind: 'remind',
      payload: { user, text },
      delay,
      tags: [`user:${user}`],
    });

  return {
    remindMe: (user, text, delay = '3h') => remind(user, text, delay),
    snooze: (user, text, delay = '10m') => remind(user, text, delay),

    post: (user, text) =>
      transaction(pool, async (tx) => {
        const { rows } = await tx.query('insert into messages (author, text) values ($1, $2) returning id', [
          user,
          text,
        ]);
        const messageId = rows[0].id;
        const reminder = { id: `disappear:${messageId}`, kind: 'disappear', payload: { messageId } };
        await ripen.schedule({ ...reminder, delay: keepFor, tags: [`user:${user}`] }, { tx });
      }),

    /** One command cancels all of the user's reminders, of every kind. */
    deleteUser: (user) =>
      transaction(pool, async (tx) => {
        await tx.query('delete from messages where author = $1', [user]);
        await ripen.cancel({ tag: `user:${user}` }, { tx });
      }),
  };
}

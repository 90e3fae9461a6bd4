// Notices that are encrypted under a key for each user. Deleting the key makes every copy useless, in Kafka and in
// backups too. `keys` stands for a table or a key service, whose own backups are kept for a short time.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

function seal(key, text) {
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', key, nonce);
  const sealed = Buffer.concat([cipher.update(text), cipher.final()]);
  return Buffer.concat([nonce, cipher.getAuthTag(), sealed]);
}

function unseal(key, bytes) {
  const decipher = createDecipheriv('aes-256-gcm', key, bytes.subarray(0, 12)).setAuthTag(bytes.subarray(12, 28));
  return Buffer.concat([decipher.update(bytes.subarray(28)), decipher.final()]).toString();
}

export async function openSealedNotices({ ripen, push, keys }) {
  await ripen.consume({
    group: 'sealed-notices',
    handlers: {
      'sealed-notice': {
        guard: ({ headers }) => keys.has(headers.user),
        run: async ({ headers: { user }, payloadBytes }, { idempotencyKey }) =>
          push(user, unseal(await keys.get(user), payloadBytes), idempotencyKey),
      },
    },
  });

  return {
    /** The same text is sealed to other bytes each time, so `keepFirst` keeps a repeated request from being a conflict. */
    async notify(id, user, text, delay) {
      const payload = seal(await keys.get(user), text);
      await ripen.schedule({ id, kind: 'sealed-notice', payload, headers: { user }, delay, keepFirst: true });
    },
  };
}

const PREFIX_BYTES = 11;
const COUNTER_BYTES = 5;

/** Mints 16-byte command ids: a random prefix and a counter, which are cheap to make and compress to almost nothing. */
export function commandIds(randomBytes: (length: number) => Buffer): () => Buffer {
  const prefix = randomBytes(PREFIX_BYTES);
  let counter = 0;
  return () => {
    const id = Buffer.allocUnsafe(PREFIX_BYTES + COUNTER_BYTES);
    id.set(prefix);
    id.writeUIntBE(++counter, PREFIX_BYTES, COUNTER_BYTES);
    return id;
  };
}

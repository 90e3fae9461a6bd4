import { randomBytes } from 'node:crypto';

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. Run the tests through vitest, whose global setup sets it.`);
  return value;
}

/** The real servers that all tests share. The registry is opt-in: pass `registryUrl` to use it. */
export const servers = {
  brokers: setting('KAFKA_BROKERS')
    .split(',')
    .map((broker) => broker.trim()),
  databaseUrl: setting('DATABASE_URL'),
  registryUrl: setting('RIPEN_TEST_REGISTRY_URL'),
};

/** A namespace that no other test, in this run or another, uses. */
export function uniqueNamespace(): string {
  return `t${randomBytes(5).toString('hex')}`;
}

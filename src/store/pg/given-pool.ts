/**
 * An application may name its database by a pg pool. Ripen opens connections of its own with that pool's settings, and
 * borrows none: a busy pool would leave it waiting for itself.
 */
import type { Pool, PoolConfig } from 'pg';
import { describeServer } from './errors.js';

export function connectionLike(pool: Pool): PoolConfig {
  const { options, Client } = pool as Pool & Pick<PoolConfig, 'Client'>;
  // pg hides the password from enumeration.
  return { ...options, password: options.password, Client, min: 0 };
}

export function describePool({ options }: Pool): string {
  if (options.connectionString) return describeServer(options.connectionString);
  return `Postgres at ${options.host ? `${options.host}:${options.port ?? 5432}` : 'its default address'}`;
}

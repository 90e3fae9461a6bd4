import type { Names } from '../core/names.js';
import type { Clock, Logger, Meter } from '../core/ports.js';
import type { Kafka } from '../kafka/types.js';
import type { Database } from '../store/pg/database.js';
import type { Wire } from '../wire/types.js';
import type { Load } from './load.js';

/** What src/app hands to processors, consumers and operations. */
export interface Runtime {
  names: Names;
  kafka: Kafka;
  wire: Wire;
  db: Database;
  /** Names the server of `db` in messages. */
  databaseServer: string;
  /** Follows Postgres's time. */
  clock: Clock;
  log: Logger;
  meter: Meter;
  /** Set where the process serves several namespaces. */
  load?: Load | undefined;
  /** From 0 up to 1. */
  random(): number;
}

/** A runtime for a loop, with the signal that asks it to finish its work and end. */
export interface Running extends Runtime {
  signal: AbortSignal;
}

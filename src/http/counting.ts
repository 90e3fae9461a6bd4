import type { Connections } from '../app/connections.js';
import { Counters } from '../runtime/counters.js';

/** What this thread has counted for a namespace. One that names no database has counted nothing. */
export function countersOf(connections: Connections): Promise<Counters> {
  return connections.uncheckedRuntime().then(
    ({ meter }) => meter as Counters,
    () => new Counters(),
  );
}

/** `watch`: starts a watcher that sends through its client. It is loaded only when it is called. */
import { checkWatchOptions, type Watcher } from '../core/input/watch.js';
import { joinWatcher } from '../processors/watcher/watcher.js';
import type { Sink } from '../producers/producer.js';
import { EventValues } from '../wire/registry/values.js';
import type { Connections } from './connections.js';

export async function startWatcher(
  connections: Connections,
  options: unknown,
  send: Sink,
  onStopped: () => void,
): Promise<Watcher> {
  const settings = checkWatchOptions(options);
  const rt = await connections.runtime();
  const run = await joinWatcher(rt, settings, {
    send,
    values: new EventValues(connections.settings.schemaRegistryUrl),
  });
  const stop = new AbortController();
  const stopped = run(stop.signal).finally(onStopped);
  return {
    stop() {
      stop.abort();
      return stopped;
    },
    metrics: async () => (await import('../ops/metrics.js')).renderMetrics(rt, { source: `watcher ${settings.name}` }),
  };
}

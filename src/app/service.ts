/** What every open client does for its service's database: it relays the outbox, and tells `lag` how that stands. */
import { ServiceRelay } from '../producers/service-relay.js';
import { keepRunning } from '../runtime/loops.js';
import { reportService } from '../store/delivery/services.js';
import { readOutboxFigures } from '../store/service/outbox.js';
import { openWire } from '../wire/index.js';
import { BindingGuard } from './binding-guard.js';
import { systemClock as clock } from './clock.js';
import type { Connections } from './connections.js';

const REPORT_EVERY_MS = 5000;
const LAST_TURNS_MS = 2000;

/**
 * Waits for no server. Returns the function that stops it, which first sends what the outbox holds if that takes only a
 * moment. Closing the connections ends whatever is then still under way.
 */
export async function startRelay(
  connections: Connections,
  guard = new BindingGuard(connections),
): Promise<() => Promise<void>> {
  const { log, names, settings } = connections;
  const service = await connections.service();
  const wire = openWire({ namespace: names.namespace, registryUrl: settings.schemaRegistryUrl });
  const to = { writer: connections.kafka.writer, wire, topic: names.schedule, before: () => guard.check() };
  const relay = new ServiceRelay(service, { ...to, clock });

  const report = (signal: AbortSignal) =>
    keepRunning({ clock, log, signal }, "report the service's outbox to Ripen's database", async () => {
      // The relay says why, for as long as the database is unknown or away.
      const { known } = service;
      if (known?.is !== 'service') return clock.sleep(known ? Infinity : 200, signal);
      const figures = await readOutboxFigures(service.db).catch(() => undefined);
      await reportService((await connections.uncheckedRuntime()).db, known, figures);
      await clock.sleep(REPORT_EVERY_MS, signal);
    });

  const stop = new AbortController();
  const relaying = relay.run({ clock, log, signal: stop.signal });
  const reporting = settings.databaseUrl && report(stop.signal);
  return async () => {
    stop.abort();
    const over = new AbortController();
    const lastTurns = async () => {
      await relaying;
      await service.identify();
      while (!over.signal.aborted && (await relay.step()) > 0);
      await reporting;
    };
    await Promise.race([lastTurns().catch(() => {}), clock.sleep(LAST_TURNS_MS, over.signal)]);
    over.abort();
  };
}

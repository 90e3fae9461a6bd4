/** Prometheus metrics. The registry is made afresh for each scrape, so a removed group leaves no stale series. */
import { Counter, Gauge, type Metric, Registry } from 'prom-client';
import type { Runtime } from '../runtime/context.js';
import { Counters, LATENESS_BOUNDS_MS, type Lateness } from '../runtime/counters.js';
import { lagGauges } from './lag/gauges.js';
import type { LagReport } from './lag/report.js';

export const METRICS_CONTENT_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;

type Labels = Record<string, string | number>;

export interface MetricsOptions {
  /** Adds the installation's figures to this process's own counts. */
  lag?: LagReport | undefined;
  /** Keeps only the counts of this group, role or tier. */
  source?: string | undefined;
}

/** One namespace's part of a scrape. `lag` is null if it could not be read. */
interface Scraped extends Pick<Runtime, 'names' | 'meter'> {
  lag?: LagReport | null | undefined;
}

/** The text of a scrape. It contacts no server. */
export function renderMetrics(
  { names, meter }: Pick<Runtime, 'names' | 'meter'>,
  options: MetricsOptions = {},
): Promise<string> {
  return renderNamespaces([{ names, meter, lag: options.lag }], options.source);
}

export function renderNamespaces(namespaces: readonly Scraped[], onlySource?: string): Promise<string> {
  const registry = new Registry();
  const registers = [registry];
  const isWanted = ([source]: [string, unknown]) => (onlySource ?? source) === source;
  const events = new Counter({
    name: 'ripen_reminders_total',
    help: 'Reminders that this process has dealt with, by what happened and in which role, tier or group.',
    labelNames: ['installation', 'event', 'source'],
    registers,
  });
  const latenesses: [Labels, Lateness][] = [];
  registry.registerMetric(latenessHistogram(latenesses));
  const throttled = new Counter({
    name: 'ripen_kafka_throttled_seconds_total',
    help: "How long Kafka's quotas have told this process to wait.",
    labelNames: ['installation', 'request'],
    registers,
  });
  const gauges = new Map<string, { help: string; samples: [Labels, number][] }>();

  for (const { names, meter, lag } of namespaces) {
    // Not `namespace`, which Kubernetes' service discovery would overwrite.
    const installation = names.namespace;
    const counters = meter instanceof Counters ? meter : new Counters();
    for (const [source, counts] of [...counters.events].filter(isWanted)) {
      for (const [event, count] of counts) events.inc({ installation, event, source }, count);
    }
    for (const [group, lateness] of [...counters.latenesses].filter(isWanted))
      latenesses.push([{ installation, group }, lateness]);
    // They belong to the process, so one group's metrics would repeat them.
    if (onlySource === undefined) {
      for (const [request, ms] of counters.throttledMs) throttled.inc({ installation, request }, ms / 1000);
    }
    if (lag === undefined) continue;
    const readable = {
      name: 'ripen_namespace_readable',
      help: 'Whether this process could read its lag.',
      samples: [[{}, Number(lag !== null)] as const],
    };
    for (const { name, help, samples } of [readable, ...(lag ? lagGauges(lag) : [])]) {
      const gauge = gauges.get(name) ?? { help, samples: [] };
      for (const [labels, value] of samples) gauge.samples.push([{ installation, ...labels }, value]);
      gauges.set(name, gauge);
    }
  }
  for (const [name, { help, samples }] of gauges) {
    // A gauge with no label would report 0 when it has no sample.
    const labelNames = Object.keys(samples[0]?.[0] ?? { installation: '' });
    const gauge = new Gauge({ name, help, labelNames, registers });
    for (const [labels, value] of samples) gauge.set(labels, value);
  }
  return registry.metrics();
}

/** prom-client's own histogram takes observations only one by one, so this gives the registry the finished buckets. */
function latenessHistogram(groups: readonly [Labels, Lateness][]): Metric {
  const name = 'ripen_lateness_seconds';
  const help = "From a reminder's due time to its delivery, in this process.";
  const values = () =>
    groups.flatMap(([labels, { buckets, sumMs }]) => {
      let count = 0;
      const cumulative = [...buckets].map((inBucket, index) => {
        const boundMs = LATENESS_BOUNDS_MS[index];
        count += inBucket;
        const le = boundMs === undefined ? '+Inf' : boundMs / 1000;
        return { metricName: `${name}_bucket`, labels: { ...labels, le }, value: count };
      });
      return [
        ...cumulative,
        { metricName: `${name}_sum`, labels, value: sumMs / 1000 },
        { metricName: `${name}_count`, labels, value: count },
      ];
    });
  return { name, get: async () => ({ name, help, type: 'histogram', values: values() }) } as unknown as Metric;
}

// An application under OpenTelemetry's SDK and its pg instrumentation. It prints the spans that it made once it had started.
import { once } from 'node:events';
import { trace } from '@opentelemetry/api';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
new PgInstrumentation().enable();
const { connect, PermanentError, SnoozeError, serve } = await import('../../../../dist/index.js');

const inSpan = (name, work) =>
  trace.getTracer('app').startActiveSpan(name, (span) => Promise.resolve(work()).finally(() => span.end()));
let hasSnoozed = false;
const handlers = {
  guarded: {
    guard: (_, { tx }) => tx.query(`select 'guard'`),
    transaction: (_, { tx }) => tx.query(`select 'transaction'`),
  },
  batch: { transactionBatch: (_, { tx }) => tx.query(`select 'batch'`) },
  retried: {
    retry: ['1s'],
    run: ({ attempt }) => (attempt === 1 ? Promise.reject(new RangeError('not yet')) : inSpan('send', () => {})),
    commit: (_, _result, { tx }) => tx.query(`select 'commit'`),
  },
  snoozed: {
    run() {
      if (hasSnoozed) return;
      hasSnoozed = true;
      throw new SnoozeError({ delay: '1s' });
    },
  },
  dead: {
    transaction: () => Promise.reject(new PermanentError('never')),
    onDead: () => inSpan('mourn', () => console.error('mourned')),
  },
};

// Enough of these fall due at once for their calls to overlap.
let open = 0;
const many = {
  transaction({ id }, { tx }) {
    if (++open > 1) console.error('overlapped');
    return tx.query(`select '${id}'`).finally(() => open--);
  },
};

const ripen = await connect();
// Inside a span, which the loops must not take for their own.
const [server] = await inSpan('start', () =>
  Promise.all([serve(), ripen.consume({ group: 'g', handlers: { ...handlers, many } })]),
);
await provider.forceFlush();
exporter.reset();

await inSpan('request', () =>
  ripen.scheduleMany(Object.keys(handlers).map((kind) => ({ id: kind, kind, delay: '1s' }))),
);
const headers = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` };
await inSpan('other request', () => ripen.schedule({ id: 'own trace', kind: 'guarded', delay: '1s', headers }));
await ripen.schedule({ id: 'no trace', kind: 'guarded', delay: '1s' });

await ripen.scheduleMany(
  Array.from({ length: 60 }, (_, index) => ({ id: `many-${index}`, kind: 'many', delay: '2s' })),
);

await once(process.stdin.resume(), 'end');
await provider.forceFlush();
const spans = exporter.getFinishedSpans().map((span) => ({
  ...span.spanContext(),
  parentId: span.parentSpanContext?.spanId,
  name: span.attributes['db.query.text'] ?? span.attributes['db.statement'] ?? span.name,
  kind: span.kind,
  status: span.status,
  attributes: span.attributes,
  links: span.links.map((link) => link.context.spanId),
}));
console.log(JSON.stringify(spans));
await Promise.all([ripen.close(), server.stop()]);

/**
 * An attempt as a span, by OpenTelemetry's messaging conventions. It begins a trace of its own, and links to the span that
 * scheduled its reminder: as a child it would keep that trace open for days, and a batch has many parents.
 */
import {
  type Context,
  context,
  type Link,
  ProxyTracer,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { isRipenError, messageOf } from '../../core/errors.js';
import { spanNamedBy } from '../../runtime/tracing.js';
import type { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import type { Caller } from './calls.js';

/** The attempt in which each work's `run` was called. */
const ranIn = new WeakMap<Work, Context>();

/** Runs `attempt`, which calls the handler of one work or of a batch, as the active span. Without an SDK it makes none. */
export function traceAttempt<T>(
  caller: Caller,
  route: Route,
  works: readonly Work[],
  attempt: () => Promise<T>,
): Promise<T> {
  // Asked for each time, because a tracer that was taken before another copy of the API had its SDK never finds that.
  const tracer = trace.getTracer('ripen');
  if (tracer instanceof ProxyTracer) return attempt();
  const first = works[0] as Work;
  const isBatch = route.mode === 'transactionBatch';
  const kind = isBatch ? route.name : first.delivery.kind;
  const attributes = {
    'messaging.system': 'ripen',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': kind,
    'messaging.consumer.group.name': caller.group?.settings.name,
    'messaging.batch.message_count': isBatch ? works.length : undefined,
    'messaging.message.id': isBatch ? undefined : first.delivery.id,
    'ripen.attempt': isBatch ? undefined : first.attempts,
  };
  const options = { kind: SpanKind.CONSUMER, attributes, links: linksOf(works) };
  const span = tracer.startSpan(`process ${kind}`, options, ROOT_CONTEXT);
  const own = trace.setSpan(ROOT_CONTEXT, span);
  if (route.mode === 'run' && route.handler.commit) ranIn.set(first, own);
  return context.with(own, attempt).finally(() => span.end());
}

/** Runs a work's `commit` under the span of its `run`, which has ended by then. */
export function afterAttempt<T>(work: Work, commit: () => T): T {
  return context.with(ranIn.get(work) ?? ROOT_CONTEXT, commit);
}

/** Marks the active attempt as failed. A snooze is no failure. */
export function noteFailure(error: unknown): void {
  const span = trace.getActiveSpan();
  if (!span?.isRecording() || isRipenError(error, 'snooze')) return;
  span.setAttribute('error.type', error instanceof Error ? error.name : '_OTHER');
  span.recordException(error instanceof Error ? error : messageOf(error));
  span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
}

function linksOf(works: readonly Work[]): Link[] {
  const links: Link[] = [];
  for (const { delivery } of works) {
    const scheduledIn = spanNamedBy(delivery.headers);
    if (scheduledIn) links.push({ context: scheduledIn, attributes: { 'messaging.message.id': delivery.id } });
  }
  return links;
}

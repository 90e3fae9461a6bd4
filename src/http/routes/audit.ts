import { z } from '#zod';
import { listAudit } from '../../ops/audit.js';
import type { Runtime } from '../../runtime/context.js';
import { type Endpoint, endpoint } from '../endpoint.js';
import { PageSize } from '../schemas.js';

export const AuditFilter = z
  .strictObject({
    id: z.string(),
    tag: z.string().describe('With id too, an entry may name either.'),
    group: z.string(),
    who: z.string(),
    after: z.coerce.number().int().positive(),
    limit: PageSize,
  })
  .partial();

const AuditPage = z.object({
  items: z.array(
    z.object({
      auditNo: z.int(),
      at: z.iso.datetime(),
      who: z.string(),
      via: z.enum(['cli', 'http']),
      role: z.string().describe('The Postgres role that wrote the entry.'),
      action: z.string(),
      subject: z.record(z.string(), z.union([z.string(), z.boolean()])),
      confirmed: z.boolean().describe('False if it failed in a way that leaves open whether it was done.'),
    }),
  ),
  next: z.int().nullable(),
});

export function auditEndpoint(runtime: () => Promise<Runtime>): Endpoint {
  return endpoint({
    name: 'audit',
    method: 'GET',
    path: '/v1/audit',
    summary: 'Who cancelled, moved, erased, paused or replayed what, newest first.',
    query: AuditFilter,
    status: 200,
    answer: AuditPage,
    handle: async ({ query }) => listAudit(await runtime(), query),
  });
}

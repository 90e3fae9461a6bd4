/** Calls the server that served this page. Requests have the types of its validators, and answers those of its code. */
import type { z } from 'zod';
import type { ListItem } from '../src/core/history/listing.js';
import type * as stories from '../src/core/history/story.js';
import type * as answers from '../src/http/answers.js';
import type { DashboardAccess } from '../src/http/routes/assets.js';
import type { AuditFilter } from '../src/http/routes/audit.js';
import type { Erase, Erased, Move, Moved } from '../src/http/routes/changes.js';
import type { DeadAction, DeadQuery } from '../src/http/routes/dead-letters.js';
import type { DismissAction, Paused, PauseTarget, RetryAction } from '../src/http/routes/groups.js';
import type { NamespaceItem } from '../src/http/routes/monitoring.js';
import type { CountQuery, ListQuery, UpcomingQuery } from '../src/http/routes/reads.js';
import type { Accepted, CancelQuery } from '../src/http/schemas.js';
import type { AuditItem } from '../src/ops/audit.js';
import type { DeadItem, DeadReport, RetryReport } from '../src/ops/dead-letters/dead-letters.js';
import type { Dismissal } from '../src/ops/dismiss.js';
import type { GroupSummary } from '../src/ops/groups.js';
import type { LagReport } from '../src/ops/lag/report.js';
import type { Upcoming } from '../src/ops/lookup/upcoming.js';
import type { ReplayStatus } from '../src/ops/replay.js';

/** What is left of a value once it has been sent as JSON. */
export type Json<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

export type Story = Json<Omit<stories.Story, 'payload' | 'payloadBytes'>> &
  Pick<z.output<typeof answers.Story>, 'payload' | 'payloadBase64' | 'lines'>;
export type Listed = Json<
  Pick<ListItem, 'id' | 'kind' | 'state' | 'dueAt' | 'tags'> & Partial<Pick<ListItem, 'repeat'>>
>;
export type DeadLetter = Json<Omit<DeadItem, 'payload' | 'payloadBytes' | 'raw'>> &
  Pick<Story, 'payload' | 'payloadBase64'> & { raw: { valueBase64: string | null } | null };
export type DeadFilter = z.input<typeof DeadQuery>;
export type Letters = Omit<z.input<typeof DeadAction>, 'execute'>;

/** What each route takes, and what it answers. */
interface Reads {
  'dashboard/access': [object, DashboardAccess];
  'v1/namespaces': [object, { items: NamespaceItem[] }];
  'v1/audit': [z.input<typeof AuditFilter>, { items: Json<AuditItem>[]; next: number | null }];
  'v1/lag': [object, LagReport];
  'v1/groups': [object, { items: GroupSummary[] }];
  'v1/upcoming': [z.input<typeof UpcomingQuery>, Json<Upcoming>];
  'v1/replays': [object, { items: ReplayStatus[] }];
  'v1/story': [{ id: string }, { story: Story | null }];
  'v1/reminders': [z.input<typeof ListQuery>, { items: Listed[]; next: string | null }];
  'v1/dead-letters': [DeadFilter & { after?: string; limit: number }, { items: DeadLetter[]; next: number | null }];
  'v1/counts/waiting': [z.input<typeof CountQuery>, z.output<typeof answers.WaitingCount>];
  'v1/counts/dead-letters': [DeadFilter, z.output<typeof answers.DeadCount>];
}

interface Posts {
  'v1/pause': [z.input<typeof PauseTarget>, z.output<typeof Paused>];
  'v1/resume': [z.input<typeof PauseTarget>, z.output<typeof Paused>];
  'v1/dismiss': [z.input<typeof DismissAction>, Dismissal];
  'v1/retry': [z.input<typeof RetryAction>, RetryReport];
  'v1/dead-letters/redrive': [z.input<typeof DeadAction>, DeadReport];
  'v1/dead-letters/discard': [z.input<typeof DeadAction>, DeadReport];
  'v1/erasures': [z.input<typeof Erase>, z.output<typeof Erased>];
}

export const get = <Path extends keyof Reads>(path: Path, query: Reads[Path][0] = {}) =>
  call<Reads[Path][1]>('GET', path, query);

export const post = <Path extends keyof Posts>(path: Path, body: Posts[Path][0]) =>
  call<Posts[Path][1]>('POST', path, {}, body);

export const cancel = (what: z.input<typeof CancelQuery>) =>
  call<z.output<typeof Accepted>>('DELETE', 'v1/reminders', what);

export const reschedule = (id: string, to: z.input<typeof Move>) =>
  call<z.output<typeof Moved>>('PATCH', 'v1/reminders', { id }, to);

/** Its message is fit to show. `field` names the input at fault. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }
}

/** The request may have been carried out all the same. */
export class NoAnswer extends Failure {}

const TIMEOUT_MS = 40_000;

async function call<Answer>(method: string, path: string, query: object, body?: object): Promise<Answer> {
  // Relative, so that a proxy may add a prefix, and without any user name or password, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, value);
  const response = await fetch(url, {
    method,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body && { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } }),
  }).catch(() => {
    throw new NoAnswer('The server does not answer. Check that `ripen serve` is running.');
  });
  const answer = await response
    .text()
    .then(parse)
    .catch(() => undefined);
  if (response.ok && answer) return answer;
  if (response.status === 401) throw new Failure('The server has refused the token. Reload the page to sign in.');
  if (response.ok) throw new NoAnswer("The server's answer was cut off.");
  const message = answer?.detail ?? `The server answered with status ${response.status}.`;
  throw response.status >= 500 ? new NoAnswer(message) : new Failure(message, answer?.field);
}

/** A number too large for JavaScript keeps its digits, in browsers that can, so that a payload is shown as it is. */
function parse(text: string) {
  const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };
  const isRounded = (value: unknown) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return JSON.parse(text, (_, value, context?: { source: string }) =>
    rawJSON && context && isRounded(value) ? rawJSON(context.source) : value,
  );
}

/** Whether anything is late, and whether the page's own figures can be trusted. */
import type { ComponentChildren as Children } from 'preact';
import { groupBy } from '../src/core/lists.js';
import { TARGETS_GROUP } from '../src/core/names.js';
import { DISMISSALS } from '../src/ops/lag/dismissals.js';
import type { Finding, LagReport } from '../src/ops/lag/report.js';
import { addressWith } from './address.js';
import { post } from './api.js';
import { Action, type Plan } from './asking.js';
import { plural, span } from './format.js';
import { isPaused, rowOf } from './groups.js';
import type { Live } from './live.js';
import { badge, empty, literal, prose, type State, type Tone } from './parts.js';

const SIGNS = { ok: '✓', warning: '!', critical: '✕', note: '‖' };
const CATALOG_BEHIND_MS = 4000;
const SHOWN_OF_A_SORT = 3;

/** Why the chart and the lists may be short. Undefined if they are whole. */
export function whyPartial({ roles, stages }: LagReport): string | undefined {
  const overdueMs = stages.find(({ role }) => role === 'catalog')?.overdueMs ?? 0;
  if (roles.some(({ role, processes }) => role === 'catalog' && processes === 0)) return 'the catalog is not running';
  return overdueMs > CATALOG_BEHIND_MS ? `the catalog is ${span(overdueMs)} behind` : undefined;
}

/** For the tab's title. */
export function headline({ value: report, trouble }: Live<LagReport>, isAnyStale: boolean): string {
  if (!report) return trouble ? 'Unknown' : 'Loading';
  if (trouble) return 'Stale';
  const well = report.groups.some(isPaused) ? 'Paused' : 'On time';
  const status = { ok: well, warning: 'Warning', critical: 'Critical' }[report.verdict.status];
  return [status, whyPartial(report) && 'partial', isAnyStale && 'partly stale'].filter(Boolean).join(', ');
}

function banner(tone: Tone, title: string, details: Children) {
  return (
    <div class={`verdict ${tone}`}>
      <span class="sign" role="img" aria-label={tone === 'note' ? 'paused' : tone}>
        {SIGNS[tone]}
      </span>
      <div>
        <h2 aria-live="polite">{prose(title)}</h2>
        {details}
      </div>
    </div>
  );
}

function Dismiss({ what, kind }: NonNullable<Finding['dismiss']>) {
  const { noun, effect } = DISMISSALS[what];
  async function work(): Promise<State> {
    return ['ok', `Dismissed ${plural((await post('v1/dismiss', { what, kind, execute: true })).count, noun)}.`];
  }
  async function plan(): Promise<Plan> {
    const { count, details } = await post('v1/dismiss', { what, kind });
    const view = (
      <>
        <p>
          This ends the warning about {plural(count, noun)}. {effect}
        </p>
        <ul>
          {details.map((detail) => (
            <li key={detail}>{literal(detail)}</li>
          ))}
        </ul>
      </>
    );
    return { view, work: count > 0 && work };
  }
  return <Action text="Dismiss" verb="Dismiss" subject={kind ?? `${noun}s`} plan={plan} />;
}

/** The id of the part of the page that shows more of the stage, if any does. */
function placeOf(stage: string): string | undefined {
  if (stage.startsWith('group ')) return rowOf(stage.slice('group '.length));
  if (stage.startsWith('service ')) return 'services';
  if (stage.startsWith('watcher ')) return 'watchers';
  return { targets: rowOf(TARGETS_GROUP), 'dead letters': 'dead', conflicts: 'dead' }[stage];
}

function waysOn({ stage, dismiss }: Finding) {
  const id = placeOf(stage);
  // The fragment holds the searches, so the link must leave it alone.
  function show(event: Event) {
    event.preventDefault();
    const place = document.getElementById(id ?? '');
    place?.focus({ preventScroll: true });
    place?.scrollIntoView({ block: 'start' });
  }
  return (
    <>
      {id && (
        <a href={addressWith({})} aria-label={`Show ${stage}`} onClick={show}>
          Show
        </a>
      )}{' '}
      {dismiss && <Dismiss {...dismiss} />}
    </>
  );
}

const finding = (each: Finding, index: number) => (
  <li key={index}>
    {badge(each.severity, each.stage)}
    <span>
      {prose(each.message)} <span class="muted">{prose(each.advice)}</span> {waysOn(each)}
    </span>
  </li>
);

/** The worst few about groups, about services and so on, so that one sort of trouble hides no other. The rest are folded. */
function furtherFindings(findings: readonly Finding[], lead: Finding | undefined) {
  const sorts = groupBy(findings, ({ stage }) => stage.split(' ')[0]);
  // One group's second finding comes after another's first.
  const turn = (each: Finding) => findings.filter(({ stage }) => stage === each.stage).indexOf(each);
  const few = (sort: Finding[]) => sort.toSorted((a, b) => turn(a) - turn(b)).slice(0, SHOWN_OF_A_SORT);
  const worst = new Set([...sorts.values()].flatMap(few));
  const folded = findings.filter((each) => !worst.has(each));
  const critical = folded.filter(({ severity }) => severity === 'critical').length;
  return (
    <>
      <ul>{findings.filter((each) => worst.has(each) && each !== lead).map(finding)}</ul>
      {folded.length > 0 && (
        <details>
          <summary>
            {plural(folded.length, 'more finding')}
            {critical > 0 && `, ${critical} critical`}
          </summary>
          <ul>{folded.map(finding)}</ul>
        </details>
      )}
    </>
  );
}

export function verdictView({ value: report, trouble }: Live<LagReport>) {
  if (trouble) {
    const stale = report && 'The figures below are stale. ';
    return banner(
      'critical',
      'Cannot tell whether anything is late.',
      <p>
        {prose(trouble)} {stale}This page keeps trying.
      </p>,
    );
  }
  if (!report) return empty('Reading Kafka and Postgres…');
  const { status, summary, findings } = report.verdict;
  const lead = status === 'ok' ? undefined : findings[0];
  return banner(
    status === 'ok' && report.groups.some(isPaused) ? 'note' : status,
    summary,
    <>
      {lead && (
        <p>
          {prose(lead.advice)} {waysOn(lead)}
        </p>
      )}
      {furtherFindings(findings, lead)}
    </>,
  );
}

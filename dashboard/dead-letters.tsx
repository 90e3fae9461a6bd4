/** The dead letters, and their redrive and discard. */
import { useAddress } from './address.js';
import { type DeadFilter, type DeadLetter, get, type Letters, post } from './api.js';
import { Action, type Plan } from './asking.js';
import { Filter, Pager } from './browsing.js';
import { count, listed, plural } from './format.js';
import { useLive } from './live.js';
import {
  badge,
  type Column,
  empty,
  facts,
  Loaded,
  literal,
  options,
  Panel,
  payloadView,
  prose,
  type State,
  searchLink,
  table,
  when,
} from './parts.js';

const PAGE = 10;
const ERROR_CHARACTERS = 400;
type Reason = DeadLetter['reason'];
// A record, so that the type checker misses none.
const DEAD_REASONS = Object.keys({
  'retries-exhausted': 0,
  permanent: 0,
  'invalid-payload': 0,
  crashed: 0,
  'target-not-allowed': 0,
  'id-conflict': 0,
  refused: 0,
  unreadable: 0,
} satisfies Record<Reason, 0>) as Reason[];
const VERBS = {
  redrive: [
    'Redrove',
    'back for new attempts, in the group that failed. A cancel or an expiry still stops a reminder.',
  ],
  discard: ['Discarded', 'for good, payloads included. A discard cannot be undone.'],
} as const;

async function planFor(verb: keyof typeof VERBS, letters: Letters): Promise<Plan> {
  const [done, effect] = VERBS[verb];
  const preview = await post(`v1/dead-letters/${verb}`, letters);
  const view = (
    <>
      <p>
        This {verb === 'redrive' ? 'sends' : 'deletes'} {plural(preview.count, 'dead letter')} {effect}
      </p>
      <ul>
        {preview.matched.map(({ group, reason, count: letters, whyNot }) => (
          <li key={`${group} ${reason} ${whyNot}`}>
            {count(letters)} {badge('warning', reason)} {group && <>in {literal(group)}</>}
            {whyNot && <p class="detail">Left as it is. {prose(whyNot)}</p>}
          </li>
        ))}
      </ul>
    </>
  );
  async function work(): Promise<State> {
    const report = await post(`v1/dead-letters/${verb}`, { ...letters, execute: true });
    return report.count > 0 ? ['ok', `${done} ${plural(report.count, 'dead letter')}.`] : ['warning', 'None was left.'];
  }
  return { view, work: preview.count > 0 && work };
}

export function LetterActions({
  deadNo,
  name,
  canRedrive = true,
}: {
  deadNo: number;
  name: string;
  canRedrive?: boolean;
}) {
  const letters = { deadNos: [deadNo] };
  return (
    <>
      {canRedrive && <Action text="Redrive" verb="Redrive" subject={name} plan={() => planFor('redrive', letters)} />}
      <Action text="Discard" verb="Discard" subject={name} plan={() => planFor('discard', letters)} />
    </>
  );
}

/** From the address, or from the fields of the filter. */
function filterIn(values: { get(name: string): unknown }): DeadFilter {
  const given = (name: string) => String(values.get(name) ?? '') || undefined;
  const reason = DEAD_REASONS.find((each) => each === given('reason'));
  return { error: given('error'), kind: given('deadKind'), group: given('group'), reason };
}

function AllActions() {
  const plan = (verb: keyof typeof VERBS) => async (): Promise<Plan> => {
    // What is typed counts, though it has not been submitted.
    const form = document.querySelector('#dead form') as HTMLFormElement;
    const filter = filterIn(new FormData(form));
    form.requestSubmit();
    // Up to the newest that there is now, so that one that dies after the preview is not taken unseen.
    const [newest] = (await get('v1/dead-letters', { ...filter, limit: 1 })).items;
    const { view, work } = await planFor(verb, newest ? { ...filter, until: newest.deadAt } : { deadNos: [] });
    const terms = Object.entries(filter).flatMap(([name, value]) => (value ? `${name} ${JSON.stringify(value)}` : []));
    const scope = (
      <p>{terms.length > 0 ? <>Only those that match {literal(listed(terms))}.</> : 'No filter is set.'}</p>
    );
    return { view: [scope, view], work };
  };
  return (
    <span class="buttons">
      <Action text="Redrive all" verb="Redrive all" subject="dead letters" plan={plan('redrive')} />
      <Action text="Discard all" verb="Discard all" subject="dead letters" plan={plan('discard')} />
    </span>
  );
}

export const errorText = (error: string) => (
  <bdi>{error.length > ERROR_CHARACTERS ? `${error.slice(0, ERROR_CHARACTERS)}…` : error}</bdi>
);

/** All that is kept of it, folded away. */
export function letterDetails(letter: Partial<DeadLetter> & Pick<DeadLetter, 'deadNo' | 'error'>) {
  const { deadNo, kind, attempts, stage, error, raw } = letter;
  const bytes = raw?.valueBase64;
  return (
    <details>
      <summary>Dead letter {deadNo}</summary>
      {facts({ Kind: kind && literal(kind), Attempts: attempts ? count(attempts) : null, Stage: stage })}
      <pre>{error}</pre>
      {payloadView(letter)}
      {bytes && <pre>{`The record, ${plural(atob(bytes).length, 'byte')} in base64: ${bytes}`}</pre>}
    </details>
  );
}

const COLUMNS: Column<DeadLetter>[] = [
  { title: 'Id', class: 'lead word', cell: ({ id, deadNo }) => (id ? searchLink(id) : `No id (number ${deadNo})`) },
  {
    title: 'Cause',
    class: 'lead',
    cell: (letter) => (
      <>
        {badge('warning', letter.reason)} {errorText(letter.error)}
        {letter.whyNotRedrivable && <p class="detail">{prose(letter.whyNotRedrivable)}</p>}
        {letterDetails(letter)}
      </>
    ),
  },
  { title: 'Group', class: 'word', cell: ({ group }) => group && literal(group) },
  { title: 'Died', cell: ({ deadAt }) => when(deadAt) },
  {
    title: 'Action',
    class: 'actions',
    cell: ({ deadNo, id, whyNotRedrivable }) => (
      <LetterActions deadNo={deadNo} name={id ?? `dead letter ${deadNo}`} canRedrive={!whyNotRedrivable} />
    ),
  },
];

export function DeadLetters({ groups }: { groups: string[] }) {
  const address = useAddress();
  const filter = filterIn(address);
  const { error = '', kind: deadKind = '', group = '', reason = '' } = filter;
  const cursors = address.getAll('deadAfter');
  const page = useLive({ ...filter, after: cursors.at(-1), limit: PAGE }, (query) => get('v1/dead-letters', query), {
    everyMs: 3000,
  });
  const counted = useLive(filter, (query) => get('v1/counts/dead-letters', query), { everyMs: 3000 });
  const total = counted.outdated ? undefined : counted.value;
  const isWhole = cursors.length === 0 && !Object.values(filter).some(Boolean);
  const tools = (
    <Filter label="Filter" values={{ error, deadKind, group, reason }} pages="deadAfter">
      <input name="error" type="search" aria-label="Error contains" placeholder="Error contains" />
      <input name="deadKind" type="search" aria-label="Kind" placeholder="Kind" />
      <select name="group" aria-label="Group">
        {options('Any group', [...new Set([group, ...groups])].filter(Boolean).sort())}
      </select>
      <select name="reason" aria-label="Reason">
        {options('Any reason', DEAD_REASONS)}
      </select>
    </Filter>
  );
  return (
    <Panel id="dead" title="Dead letters" tools={tools}>
      <Loaded live={page}>
        {({ items }) =>
          items.length > 0
            ? table(COLUMNS, items, ({ deadNo }) => deadNo)
            : empty(isWhole ? 'No dead letters. What fails for good is kept here.' : 'None here.')
        }
      </Loaded>
      {(cursors.length > 0 || Boolean(page.value?.items.length)) && (
        <Pager
          name="deadAfter"
          cursors={cursors}
          next={page.outdated ? null : (page.value?.next ?? null)}
          total={
            <>
              {total && `${count(total.count)}${total.capped ? '+' : ''} in all`} <AllActions />
            </>
          }
        />
      )}
    </Panel>
  );
}

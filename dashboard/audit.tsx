/** Who changed what, newest first. */
import { describeSubject } from '../src/core/audit.js';
import type { AuditItem } from '../src/ops/audit.js';
import { useAddress } from './address.js';
import { get, type Json } from './api.js';
import { Filter, Pager } from './browsing.js';
import { useLive } from './live.js';
import { badge, type Column, empty, Loaded, literal, Panel, table, when } from './parts.js';

const PAGE = 10;

const COLUMNS: Column<Json<AuditItem>>[] = [
  {
    title: 'Change',
    class: 'lead',
    cell: ({ action, subject, confirmed }) => (
      <>
        {action} {literal(describeSubject(subject))} {!confirmed && badge('warning', 'not confirmed')}
      </>
    ),
  },
  { title: 'By', class: 'word', cell: ({ who }) => literal(who) },
  { title: 'Through', cell: ({ via }) => (via === 'cli' ? 'command line' : 'HTTP') },
  { title: 'When', cell: ({ at }) => when(at) },
];

export function Audit() {
  const address = useAddress();
  const [changed = '', who = ''] = ['changed', 'who'].map((name) => address.get(name) ?? undefined);
  const cursors = address.getAll('auditAfter');
  const filter = { id: changed || undefined, tag: changed || undefined, who: who || undefined };
  const page = useLive({ ...filter, after: cursors.at(-1), limit: PAGE }, (query) => get('v1/audit', query), {
    everyMs: 5000,
  });
  const next = page.outdated ? null : (page.value?.next ?? null);
  const tools = (
    <Filter label="Filter" values={{ changed, who }} pages="auditAfter">
      <input name="changed" type="search" aria-label="Changes to" placeholder="Id or tag" />
      <input name="who" type="search" aria-label="Changes by" placeholder="By" />
    </Filter>
  );
  return (
    <Panel id="audit" title="Changes by operators" tools={tools}>
      <Loaded live={page}>
        {({ items }) => (items.length > 0 ? table(COLUMNS, items, ({ auditNo }) => auditNo) : empty('None.'))}
      </Loaded>
      {(cursors.length > 0 || next !== null) && <Pager name="auditAfter" cursors={cursors} next={next} total={null} />}
    </Panel>
  );
}

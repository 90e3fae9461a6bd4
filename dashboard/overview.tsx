/** The root page of a server that has several namespaces: the verdict of each that the token may see, worst first. */
import { useEffect } from 'preact/hooks';
import type { NamespaceItem } from '../src/http/routes/monitoring.js';
import { get } from './api.js';
import { plural } from './format.js';
import { useLive } from './live.js';
import { badge, type Column, Loaded, literal, Panel, prose, TopBar, table } from './parts.js';

const COLUMNS: Column<NamespaceItem>[] = [
  { title: 'Namespace', class: 'word', cell: ({ namespace, path }) => <a href={path}>{literal(namespace)}</a> },
  { title: 'State', cell: ({ verdict: { status } }) => badge(status, status) },
  { title: 'Verdict', class: 'lead', cell: ({ verdict }) => prose(verdict.summary) },
];

export function Overview() {
  const live = useLive(null, () => get('v1/namespaces'), { everyMs: 3000, whileHidden: true });
  const items = live.value?.items;
  const unwell = items?.filter(({ verdict }) => verdict.status !== 'ok').length;
  const state = unwell ? `${plural(unwell, 'namespace')} in trouble` : items ? 'On time' : 'Loading';
  const title = `${live.trouble ? 'Stale' : state} · Ripen`;
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <>
      <TopBar />
      <main>
        <Panel id="namespaces" title="Namespaces">
          <Loaded live={live}>{({ items }) => table(COLUMNS, items, ({ namespace }) => namespace)}</Loaded>
        </Panel>
      </main>
    </>
  );
}

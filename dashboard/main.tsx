/** The page. One lag report feeds the verdict, the flow, the trends and the groups. The other panels load their own. */
import { render } from 'preact';
import { useEffect, useReducer } from 'preact/hooks';
import type { DashboardAccess } from '../src/http/routes/assets.js';
import { get } from './api.js';
import { Asking } from './asking.js';
import { Audit } from './audit.js';
import { DeadLetters } from './dead-letters.js';
import { DueChart } from './due-chart.js';
import { flowView } from './flow.js';
import { second, timeZone } from './format.js';
import { groupsView, Replays, servicesView, watchersView } from './groups.js';
import { CountStale, useLive } from './live.js';
import { Overview } from './overview.js';
import { badge, empty, Panel, TopBar } from './parts.js';
import { Search } from './search.js';
import { Trends } from './trends.js';
import { headline, verdictView, whyPartial } from './verdict.js';

/** The same page is served at the root and under each namespace, so it first asks which it is. */
function App() {
  const { value, trouble } = useLive(null, () => get('dashboard/access'), { everyMs: 30_000 });
  if (!value && !trouble) return <TopBar />;
  return value?.namespace === null ? <Overview /> : <Page {...value} />;
}

function Page({ access, who, namespace }: Partial<DashboardAccess>) {
  // The title and the trends must go on in a tab that is out of sight.
  const lag = useLive(null, () => get('v1/lag'), { everyMs: 2000, whileHidden: true });
  const [stalePanels, countStale] = useReducer((total: number, change: number) => total + change, 0);
  const report = lag.value;
  const groups = report?.groups ?? [];
  const title = [headline(lag, stalePanels > 0), report?.namespace, 'Ripen'].filter(Boolean).join(' · ');
  useEffect(() => {
    document.title = title;
  }, [title]);

  const partial = report && whyPartial(report);
  const caveat = partial && <p class="caveat warning">Partial: {partial}, so recent commands may be missing here.</p>;
  const fromLag = (view: typeof flowView) => (report ? view(report) : empty('No figures yet.'));
  return (
    <Asking canWrite={access === 'write'}>
      <TopBar>
        <span class="mono muted">{namespace ?? report?.namespace}</span>
        {location.pathname.endsWith(`/ns/${namespace}/`) && <a href="../../">All namespaces</a>}
        {access === 'read' && (
          <span title={`Signed in as ${who}, which may change nothing.`}>{badge('note', 'read only')}</span>
        )}
        <span id="updated" class="muted">
          {report && `Updated ${second(report.atMs)}. `}Times are in {timeZone}.
        </span>
      </TopBar>
      <CountStale.Provider value={countStale}>
        <main class={lag.trouble ? 'stale' : ''}>
          <section id="verdict" aria-label="Verdict" tabIndex={-1}>
            {verdictView(lag)}
          </section>
          <Panel id="flow" title="Flow" tools={<span class="muted">Waiting is normal. Only overdue is late.</span>}>
            {fromLag(flowView)}
          </Panel>
          <Trends report={report} />
          <div class="pair">
            <DueChart caveat={caveat} />
            <Panel id="groups" title="Groups">
              {fromLag(groupsView)}
            </Panel>
          </div>
          {Boolean(report?.services.length) && (
            <Panel id="services" title="Services' outboxes">
              {fromLag(servicesView)}
            </Panel>
          )}
          {Boolean(report?.watchers.length) && (
            <Panel id="watchers" title="Watchers">
              {fromLag(watchersView)}
            </Panel>
          )}
          <Replays groups={groups} />
          <Search caveat={caveat} isPageReady={report !== undefined} />
          <DeadLetters groups={groups.map(({ name }) => name)} />
          <Audit />
        </main>
      </CountStale.Provider>
    </Asking>
  );
}

render(<App />, document.getElementById('page') as HTMLElement);

import { get } from './api.js';
import { startDeadLetters } from './dead-letters.js';
import { byId, render } from './dom.js';
import { startDueChart } from './due-chart.js';
import { flowView } from './flow.js';
import { second } from './format.js';
import { groupsView } from './groups.js';
import { keepFresh } from './live.js';
import { startSearch } from './search.js';
import { unknownVerdict, verdictView } from './verdict.js';

const TITLES = { ok: 'On time', warning: 'Warning', critical: 'Critical' };

keepFresh({
  everyMs: 2000,
  load: () => get('v1/lag'),
  show(report) {
    document.body.classList.remove('stale');
    document.title = `${TITLES[report.verdict.status]} · ${report.namespace} · Ripen`;
    render(byId('namespace'), report.namespace);
    render(byId('updated'), `Updated ${second(report.atMs)}`);
    render(byId('verdict'), verdictView(report.verdict));
    render(byId('flow'), flowView(report));
    render(byId('groups'), groupsView(report));
  },
  fail(error) {
    document.body.classList.add('stale');
    document.title = 'Unknown · Ripen';
    render(byId('verdict'), unknownVerdict(error));
  },
});
startDueChart();
startSearch();
startDeadLetters();

// Sends one reminder, and prints every script and addon that the process loaded on the way.
import { Session } from 'node:inspector';

// The debugger is told of each script, whether it is imported or required.
const scripts = [];
const session = new Session();
session.connect();
session.on('Debugger.scriptParsed', ({ params }) => scripts.push(params.url));
session.post('Debugger.enable');

const ripen = await (await import('ripen')).connect();
await ripen.schedule({ id: 'a', delay: '1h', payload: { orderId: 17 } });
const addons = process.report.getReport().sharedObjects.filter((path) => path.endsWith('.node'));
console.log(JSON.stringify([...scripts.filter((url) => /^(file:|\/)/.test(url)), ...addons]));
await ripen.close();

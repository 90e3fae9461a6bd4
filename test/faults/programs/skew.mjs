/** Preloaded into every process under test. On SIGUSR2 it shifts the date by the milliseconds in the file `skew`. */
import { readFileSync } from 'node:fs';

export const trueNow = Date.now;

let skewMs = 0;
Date.now = () => trueNow() + skewMs;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget),
});
process.on('SIGUSR2', () => {
  skewMs = Number(readFileSync('skew', 'utf8'));
});

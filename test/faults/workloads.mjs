/** What a seed can run. */
import { FAULTS, memberFaults } from './faults.mjs';
import { RECOVERIES } from './recoveries.mjs';
import { install } from './rig/installation.mjs';
import { FAULTS as SERVICE_FAULTS } from './services/faults.mjs';
import { install as installServices } from './services/installation.mjs';

export const WORKLOADS = {
  main: { install, faults: FAULTS, leastFaults: 10, brokerCount: 3 },
  // The checker must excuse some reminders after each of these, so they stay out of `main`.
  recovery: {
    // What the database has lost must still be in Kafka. What is owed waits so long that it always meets an upset.
    install: (options) => install({ ...options, history: '1d', optional: ['lag-while-owed'] }),
    faults: { ...RECOVERIES, ...memberFaults('serve'), ...memberFaults('consumer') },
    leastFaults: Object.keys(RECOVERIES).length + 4,
    brokerCount: 3,
    stepsClocks: true,
  },
  // None of its faults is Kafka's.
  services: {
    install: installServices,
    faults: SERVICE_FAULTS,
    leastFaults: Object.keys(SERVICE_FAULTS).length,
    brokerCount: 1,
  },
};

export function workloadNamed(name) {
  if (Object.hasOwn(WORKLOADS, name)) return WORKLOADS[name];
  console.error(`--workload takes one of ${Object.keys(WORKLOADS).join(', ')}.`);
  process.exit(2);
}

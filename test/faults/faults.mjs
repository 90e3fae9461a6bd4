/**
 * Every fault. `inject(run, random)` resolves when the fault is over, with false if it found nothing to act on.
 * Faults that share something in `uses` never overlap.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { NEIGHBOURS } from './neighbours.mjs';
import { commandSender } from './programs/commands.mjs';
import { GATES } from './rig/audit.mjs';
import { GROUPS } from './rig/installation.mjs';
import { until } from './rig/waiting.mjs';

// From within the 3 s session timeouts to well beyond them.
const aWhile = (random) => sleep(random.between(2000, 6000));
const aMoment = (random) => sleep(random.between(0, 1500));

async function killMembers(members, pause) {
  await Promise.all(members.map((member) => member.kill()));
  await pause;
  await Promise.all(members.map((member) => member.start()));
}

export function memberFaults(role) {
  const on = (act) => ({ uses: [role], inject: (run, random) => act(random.pick(run[`${role}s`]), random) });
  return {
    [`kill-${role}`]: on((member, random) => killMembers([member], aMoment(random))),
    [`freeze-${role}`]: on(async (member, random) => {
      member.signal('SIGSTOP');
      await aWhile(random);
      member.signal('SIGCONT');
    }),
  };
}

function membershipFaults(role) {
  return {
    [`remove-and-add-${role}`]: {
      uses: [role],
      async inject(run, random) {
        const members = run[`${role}s`];
        const joining = run.add(role);
        const [leaving] = members.splice(random.between(0, members.length - 1), 1, joining);
        const steps = random.shuffle([() => leaving.stop(), () => joining.start()]);
        for (const step of steps) await step().then(() => aMoment(random));
      },
    },
  };
}

export function serverFaults(name, uses, choose) {
  const on = (act) => ({ uses, inject: ({ cluster }, random) => act(choose(cluster, random), random) });
  return {
    [`kill-${name}`]: on((server) => server.kill().then(server.restart)),
    [`restart-${name}`]: on((server) => server.restart()),
    [`freeze-${name}`]: on(async (server, random) => {
      server.freeze();
      await aWhile(random);
      server.thaw();
    }),
  };
}

/** Stalls a server's connections, and any new ones, until `over` resolves. */
async function stallAll(proxy, over) {
  proxy.stallsNew = true;
  for (const link of proxy.links) link.stall();
  await over;
  proxy.stallsNew = false;
  for (const link of proxy.links) link.resume();
}

export function networkFaults(server, write) {
  const on = (act) => ({ uses: [server], inject: ({ cluster }, random) => act(cluster.proxies[server], random) });
  const linksOf = (proxies) => proxies.flatMap((proxy) => [...proxy.links]);
  const thrice = (act) =>
    on(async (proxies, random) => {
      let hit = 0;
      for (let round = 0; round < 3; round++) {
        await sleep(random.between(100, 700));
        const links = linksOf(proxies).filter(() => random.chance(0.7));
        for (const link of links) act(link, random);
        hit += links.length;
      }
      return hit > 0;
    });
  return {
    [`cut-${server}`]: thrice((link) => link.cut()),
    [`half-close-${server}`]: thrice((link, random) => link.halfClose(random.chance(0.5))),
    [`stall-${server}`]: on((proxies, random) => stallAll(random.pick(proxies), aWhile(random))),
    // New connections work meanwhile, so a request that was given up on can arrive after its own retry.
    [`stall-open-${server}`]: on(async (proxies, random) => {
      const links = linksOf([random.pick(proxies)]);
      for (const link of links) link.stall();
      await sleep(random.between(8000, 9500));
      for (const link of links) link.resume();
      return links.length > 0;
    }),
    [`drop-${write}-reply`]: on(async (proxies, random) => {
      let dropped = 0;
      for (const proxy of proxies) proxy.dropsReply = () => random.chance(0.2) && ++dropped > 0;
      await aWhile(random);
      for (const proxy of proxies) proxy.dropsReply = () => false;
      return dropped > 0;
    }),
  };
}

/** Stalls the inserts behind a gate, and calls `act` once one is waiting there. */
export async function behindGate({ cluster: { pool } }, gate, act) {
  const holder = await until('Postgres', () => pool.connect());
  const waiting = "select from pg_locks where locktype = 'advisory' and objid = $1 and not granted";
  try {
    await holder.query('select pg_advisory_lock($1)', [gate]);
    const isWaiting = async () => (await holder.query(waiting, [gate])).rowCount > 0;
    if (!(await until('an insert', isWaiting, 5000).catch(() => false))) return false;
    await act();
    return true;
  } finally {
    holder.release(true);
  }
}

const MALFORMED = [
  { topic: 'schedule', headers: { 'ripen-delay': '90' } },
  { topic: 'schedule', headers: { 'ripen-due-at': 'tomorrow' } },
  { topic: 'schedule', headers: { 'ripen-format': '1' } },
  { topic: 'delay.5s' },
  { topic: 'delay.final' },
  { topic: 'ready', readers: GROUPS.length },
];

async function sendMalformed({ cluster, namespace, noteMalformed }, random) {
  const sends = MALFORMED.map(async ({ topic, headers, readers = 1 }) => {
    const value = `malformed ${randomUUID()}`;
    const message = { partition: random.between(0, 2), key: value, value, headers };
    const status = await cluster.kafka.produce(`${namespace}.${topic}`, message).then(
      () => 'acked',
      () => 'unknown',
    );
    noteMalformed({ topic, value, readers, status });
    return status;
  });
  return (await Promise.all(sends)).includes('acked');
}

/** Resolves once no effect has been written for a while. */
function lull({ audit }) {
  const isStill = async () => {
    const before = await audit.effectCount();
    await sleep(1500);
    return (await audit.effectCount()) === before;
  };
  return until('a lull', isStill, 25_000).catch(() => {});
}

/**
 * Leaves a broker answering as the leader after it has been replaced, and cancels through its successor. A write to
 * that broker would time out and give it away. So the load is paused, and the times are such that the reminders come
 * due after the election but before any write can have timed out.
 */
async function cutFromController(run, random) {
  const { cluster, namespace, build, dir } = run;
  const topic = `${namespace}.schedule`;
  const stale = random.pick((await cluster.kafka.leaders(topic)).filter((id) => id > 0));
  const others = cluster.nodes.filter(({ id }) => id !== stale);
  const { connect } = await import(build.library);
  const brokers = others.map(({ directBroker }) => directBroker);
  const options = { ...cluster.settings, brokers, namespace, logLevel: 'silent', sendTimeout: '5s' };
  const send = async (command) => {
    // A client of its own each time, so that it knows the latest leaders.
    const ripen = await until('a client', () => connect(options));
    return commandSender({ ripen, dir, now: Date.now })(command).finally(() => ripen.close());
  };
  const name = `stale-leader-${randomUUID()}`;
  const ids = Array.from({ length: 24 }, (_, index) => `${name}:${index}`);

  for (const client of run.clients) client.signal('SIGSTOP');
  await lull(run);
  const dueMs = Date.now() + 11_500;
  const isScheduled = await send({ op: 'schedule', ids, version: 1, kind: 'batch', dueMs });
  // A process prefers the broker that was last the first to answer.
  await sleep(1000);
  await Promise.all(others.map(({ proxy }) => stallAll(proxy, sleep(1600))));
  await sleep(Math.max(dueMs - 7500 - Date.now(), 0));

  const mend = cluster.cutFromControllers(stale);
  const hasMoved = async () => {
    const views = await Promise.all(others.map(({ id }) => cluster.kafka.leaders(topic, id)));
    return !views.flat().includes(stale);
  };
  const isReplaced = await until('an election', hasMoved, 15_000).catch(() => false);
  if (isScheduled) await send({ op: 'cancel', ids });
  await sleep(Math.max(dueMs + 1500 - Date.now(), 0));
  mend();
  for (const client of run.clients) client.signal('SIGCONT');
  return isReplaced;
}

/** The watcher reads some orders and dies. Half of them are paid in time, and it returns only after they are due. */
async function killWatcherAcrossDeadline({ watchers, send }) {
  const name = `unwatched-${randomUUID()}`;
  const ids = Array.from({ length: 24 }, (_, index) => `${name}:${index}`);
  const delayMs = 5000;
  if (!(await send({ op: 'schedule', ids, version: 1, kind: 'batch', delayMs, watched: true }))) return false;
  const deadline = sleep(delayMs + 2000);
  await sleep(1500);
  await Promise.all(watchers.map((watcher) => watcher.kill()));
  await send({ op: 'cancel', ids: ids.slice(12), watched: true });
  await killMembers(watchers, deadline);
}

/** Delivery should go on through these, so the time that they last counts against an overlapping fault's recovery. */
export const isHarmless = (kind) => /client|watcher|skew|malformed/.test(kind) || kind in NEIGHBOURS;

export const FAULTS = {
  ...memberFaults('serve'),
  ...memberFaults('consumer'),
  ...memberFaults('client'),
  ...memberFaults('watcher'),
  'kill-watcher-across-deadline': { uses: ['watcher'], inject: killWatcherAcrossDeadline },
  ...membershipFaults('serve'),
  ...membershipFaults('consumer'),
  ...serverFaults('broker', ['kafka', 'jvm'], ({ brokers }, random) => random.pick(brokers)),
  ...serverFaults('postgres', ['postgres'], ({ postgres }) => postgres),
  ...serverFaults('registry', ['jvm'], ({ registry }) => registry),
  ...networkFaults('kafka', 'produce'),
  ...networkFaults('postgres', 'commit'),
  ...NEIGHBOURS,
  'kill-all-ripen': {
    uses: ['serve', 'consumer'],
    inject: (run, random) => killMembers([...run.serves, ...run.consumers], aWhile(random)),
  },
  'kill-all-brokers': {
    uses: ['kafka', 'jvm', 'serve', 'consumer'],
    async inject({ cluster: { brokers } }) {
      await Promise.all(brokers.map((broker) => broker.kill()));
      await Promise.all(brokers.map((broker) => broker.restart()));
    },
  },
  'kill-consumers-mid-write': {
    uses: ['consumer', 'postgres'],
    async inject(run) {
      const hit = await behindGate(run, GATES.effects, () => Promise.all(run.consumers.map((each) => each.kill())));
      if (hit) await Promise.all(run.consumers.map((each) => each.start()));
      return hit;
    },
  },
  'stall-marks': { uses: ['postgres'], inject: (run) => behindGate(run, GATES.marks, () => sleep(4000)) },
  'cut-broker-from-controller': { uses: ['kafka', 'jvm', 'client'], inject: cutFromController },
  'move-leaders': { uses: ['kafka'], inject: ({ cluster }) => cluster.kafka.moveLeaders() },
  'add-partitions': { uses: ['kafka'], inject: (run) => run.addPartition() },
  'malformed-records': { uses: [], inject: sendMalformed },
  'skew-clocks': {
    uses: ['serve', 'consumer', 'client'],
    async inject({ serves, consumers, clients }, random) {
      const members = [...serves, ...consumers, ...clients];
      for (const member of members) member.skew(random.pick([-1, 1]) * random.pick([3000, 600_000, 86_400_000]));
      await aWhile(random);
      for (const member of members) member.skew(0);
    },
  },
};

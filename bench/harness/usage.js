// CPU time and memory of processes, from /proc. Where there is none, each answer is undefined.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { rounded, sum } from './numbers.js';

const TICK_MS = 10;

/** A process may end, or be another user's, at any read. */
function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const text = (path) => attempt(() => readFileSync(path, 'utf8'));
const list = (path) => attempt(() => readdirSync(path)) ?? [];
const allPids = () => list('/proc').filter((name) => /^\d+$/.test(name));
const statOf = (pid) => text(`/proc/${pid}/stat`)?.split(') ').at(-1).split(' ').map(Number);

/** With that of its children, living or ended: Postgres works in those. */
export function cpuMs(pid) {
  const own = pid && statOf(pid);
  if (!own) return undefined;
  const children = allPids()
    .map(statOf)
    .filter((stat) => stat?.[1] === pid);
  // A child that ended between the reads would be counted in neither.
  if (String(statOf(pid)?.slice(13, 15)) !== String(own.slice(13, 15))) return cpuMs(pid);
  return sum([own, ...children].flatMap((stat) => stat.slice(11, 15))) * TICK_MS;
}

function statusMb(pid, field) {
  const kb = text(`/proc/${pid}/status`)?.match(new RegExp(`^${field}:\\s+(\\d+)`, 'm'))?.[1];
  return kb && Math.round((kb * 1024) / 1e6);
}

export const residentMb = (pid) => statusMb(pid, 'VmRSS');
export const peakMb = (pid) => statusMb(pid, 'VmHWM');

/** The process that listens at `host:port`, if that is on this machine and visible to this user. */
export function listenerAt(address) {
  const [, port] = address.match(/^(?:localhost|127\.0\.0\.1|\[::1\]):(\d+)$/) ?? [];
  const sockets = ['tcp', 'tcp6']
    .flatMap((table) => text(`/proc/net/${table}`)?.split('\n') ?? [])
    .map((line) => line.trim().split(/\s+/))
    .filter((cells) => cells[3] === '0A' && Number.parseInt(cells[1].split(':')[1], 16) === Number(port))
    .map((cells) => `socket:[${cells[9]}]`);
  const holds = (pid) =>
    list(`/proc/${pid}/fd`).some((fd) => sockets.includes(attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`))));
  return Number(allPids().find(holds)) || undefined;
}

/** Takes lists of pids by name. Returns a function that gives the CPU milliseconds that each name has used since. */
export function cpuMeter(pidsByName, readMs = cpuMs) {
  const read = () => Object.entries(pidsByName).map(([name, pids]) => [name, sum(pids.map((pid) => readMs(pid)))]);
  const before = new Map(read());
  return () =>
    Object.fromEntries(
      read()
        .map(([name, ms]) => [name, ms - before.get(name)])
        .filter(([, ms]) => Number.isFinite(ms)),
    );
}

/** By the scheduler's count of nanoseconds, since an idle process uses only a few ticks. Threads that end are missed. */
function threadsMs(pid) {
  const threads = list(`/proc/${pid}/task`).map((id) => text(`/proc/${pid}/task/${id}/schedstat`) ?? '0');
  return threads.length > 0 ? sum(threads.map((line) => Number.parseInt(line, 10))) / 1e6 : undefined;
}

/** Takes lists of pids by name. Resolves with the percent of a core that each name uses in the next `windowMs`. */
export async function busyPercents(pidsByName, windowMs) {
  const [used, startedAt] = [cpuMeter(pidsByName, threadsMs), performance.now()];
  await sleep(windowMs);
  const elapsedMs = performance.now() - startedAt;
  return Object.fromEntries(Object.entries(used()).map(([name, ms]) => [name, rounded((100 * ms) / elapsedMs, 3)]));
}

/** One process's idle CPU, once start-up work and V8's few collections after a burst have passed. */
export async function idlePercent(trial, child) {
  await sleep(trial.scaled(25_000, 500));
  const { own } = await busyPercents({ own: [child.pid] }, trial.scaled(15_000, 1000));
  if (child.ended) throw child.failure();
  return own;
}

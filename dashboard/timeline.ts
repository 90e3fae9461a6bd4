/**
 * What the page has seen since it was opened, made from successive lag reports. It has a fixed number of slots, which
 * double in length whenever they run out, so a page can stay open for weeks.
 */
import type { GroupLag, LagReport } from '../src/ops/lag/report.js';
import { sum } from './format.js';

export const SLOTS = 60;
const FIRST_SLOT_MS = 4000;
/** Stands for the whole installation. No group has an empty name. */
export const WHOLE = '';

export interface Reading {
  /** The worst that was seen. */
  overdueMs: number;
  /** How many were released, or read by the group, in `spentMs`. */
  reminders: number;
  spentMs: number;
}

export interface Timeline {
  startMs: number;
  slotMs: number;
  /** By the group's name, or `WHOLE`. A slot is missing if no report came during it. */
  slots: (Map<string, Reading> | undefined)[];
  latest: LagReport;
}

export function record(timeline: Timeline | undefined, report: LagReport): Timeline {
  if (timeline && report.atMs <= timeline.latest.atMs) return timeline;
  let { startMs, slotMs, slots } = timeline ?? { startMs: report.atMs, slotMs: FIRST_SLOT_MS, slots: [] };
  for (; report.atMs >= startMs + SLOTS * slotMs; slotMs *= 2) {
    const halves = slots;
    slots = Array.from({ length: Math.ceil(halves.length / 2) }, (_, n) => merge(halves[2 * n], halves[2 * n + 1]));
  }
  const index = Math.floor((report.atMs - startMs) / slotMs);
  slots = [...slots];
  slots[index] = merge(slots[index], readings(timeline?.latest ?? report, report));
  return { startMs, slotMs, slots, latest: report };
}

function readings(before: LagReport, report: LagReport): Map<string, Reading> {
  // A partition with no leader drops out of the counts, and would come back as a spike.
  const isComparable = before.offlinePartitions.length + report.offlinePartitions.length === 0;
  const reading = (overdueMs: number, reminders: number): Reading =>
    isComparable
      ? { overdueMs, reminders: Math.max(reminders, 0), spentMs: report.atMs - before.atMs }
      : { overdueMs, reminders: 0, spentMs: 0 };
  const unread = ({ lanes }: GroupLag) => sum(lanes, (lane) => lane.waiting);
  const released = report.released - before.released;
  const all = new Map([[WHOLE, reading(report.overdueMs, released)]]);
  for (const group of report.groups) {
    const earlier = before.groups.find(({ name }) => name === group.name) ?? group;
    all.set(group.name, reading(group.overdueMs, released + unread(earlier) - unread(group)));
  }
  return all;
}

function merge(a: Map<string, Reading> | undefined, b: Map<string, Reading> | undefined) {
  if (!a || !b) return a ?? b;
  const merged = new Map(a);
  for (const [name, reading] of b) {
    const { overdueMs = 0, reminders = 0, spentMs = 0 } = a.get(name) ?? {};
    merged.set(name, {
      overdueMs: Math.max(overdueMs, reading.overdueMs),
      reminders: reminders + reading.reminders,
      spentMs: spentMs + reading.spentMs,
    });
  }
  return merged;
}

/** What `readLag` answers. It is plain JSON. Times are epoch milliseconds by Postgres's clock. */
import type { Lane } from '../../core/model.js';
import type { Role } from '../../core/roles.js';
import type { Alarm } from '../../store/installation/alarms.js';
import type { Dismissible } from './dismissals.js';

export interface Backlog {
  /** How long ago the oldest should have moved on. Zero while everything waits for its time. */
  overdueMs: number;
  /** In reminders or commands, never in bundles. */
  waiting: number;
  /** Whether `waiting` comes from a sample. `overdueMs` never does. */
  estimated: boolean;
}

export interface StageLag extends Backlog {
  /** The part of `overdueMs` that was lost before this stage, and is not its fault. */
  inheritedMs?: number;
  /** `router`, `tier 5m`, `release`, `release bulk`, `release ordered`, `scanner`, `relay` or `catalog`. */
  name: string;
  role: Role;
  /** The partition that is most overdue, for a stage that reads a topic. */
  partition: number | null;
}

export interface RoleState {
  role: Role;
  /** Live `serve` processes that run it. */
  processes: number;
  /** False for a catalog or targets role that has never run here. */
  expected: boolean;
}

export interface WatermarkLag {
  /** The router keeps one per partition of `schedule`, and the relay one for the outbox. */
  role: 'router' | 'relay';
  /** The one furthest behind. Null for the outbox, and for a series that the router has yet to replace. */
  partition: number | null;
  /** Under a second when all is well. */
  behindMs: number;
}

/** A Kafka transaction that is open on one partition of `schedule`. It delays only its own commands. */
export interface KafkaTransaction {
  partition: number;
  /** The number that Kafka gave the producer, as `kafka-transactions.sh` shows it. */
  producerId: string;
  firstOffset: number;
  ageMs: number;
}

/** The figures of `Backlog` are for what is still unread on `ready`. Overdue times count from the release. */
export interface LaneLag extends Backlog {
  lane: Lane;
  /** How much later than the worse of its two overdue times its oldest reminder is, since it came late to `ready`. */
  inheritedMs?: number;
  /** Read, and waiting in Postgres for an attempt or in one. */
  pending: number;
  /** Those of `pending` whose time has come. Paused kinds are left out, here and in `pendingOverdueMs`. */
  pendingOverdue: number;
  /** Of those that are deferred too. */
  pendingOverdueMs: number;
  /** Whether counting stopped early, so that there are more than `pending`. */
  pendingCapped: boolean;
}

export interface FailingKind {
  kind: string;
  /** Whether the group names this kind, as against taking it through `'*'`. */
  registered: boolean;
  /** Reminders that have failed and await another attempt. */
  reminders: number;
  error: string;
}

/** Reminders that the group has read and deferred, and that have no place in `pending` yet. */
export interface DeferredLag {
  /** True if each waits for the delivery that it replaces to end. Otherwise their kind or key has its share. */
  replacing: boolean;
  lane: Lane | 'replay';
  kind: string;
  /** The key of `rate` or `concurrency`, or for the targets role the topic. Null if the whole kind is deferred. */
  key: string | null;
  reminders: number;
  overdueMs: number;
}

/** An order key whose turn is with a reminder that has failed or been snoozed, while others wait. */
export interface BlockedKey {
  /** For the targets role, the topic comes first, and then a space. */
  key: string;
  /** Of the reminder that has the turn. */
  id: string;
  kind: string;
  snoozed: boolean;
  /** How many wait behind it, counted up to 10,000, and how long ago the first of them was due. */
  reminders: number;
  overdueMs: number;
}

export interface GroupLag {
  /** The targets role appears as the group `ripen-targets`. */
  name: string;
  /** It reads history, and does not count as handling anything. */
  observes: boolean;
  running: boolean;
  seenMs: number;
  paused: boolean;
  pausedKinds: string[];
  /** The longest that a reminder has waited since it was due: unread, deferred, pending, or owed and being replayed. */
  overdueMs: number;
  lanes: LaneLag[];
  failing: FailingKind[];
  /** The most overdue first, and at most 20. */
  deferred: DeferredLag[];
  /** The most overdue first, and at most 20. Absent if there is none. */
  heldKeys?: BlockedKey[];
  /** Owed kinds that the group has gained, and that a replay is bringing it. Absent if there is none. */
  catchingUp?: { kind: string; reminders: number; overdueMs: number }[];
  /** The attempt that has been running longest. Absent if none is. */
  longestAttempt?: { id: string; kind: string; runningMs: number };
  deadLetters: number;
  newDeadLetters: number;
}

/** The outbox in a service's own database, as its relays last reported it. `waiting` counts commands. */
export interface ServiceLag extends Backlog {
  id: string;
  name: string;
  /** `unreachable`: its relays run, and cannot read its database. `unrelayed`: none has been heard from. */
  state: 'relayed' | 'unreachable' | 'unrelayed';
  /** When the figures were read. */
  readMs: number;
  /** The groups whose effects commit there. */
  groups: string[];
}

export interface WatcherLag {
  name: string;
  topics: string[];
  running: boolean;
  /** How far it is behind the events of its topics. */
  behindMs: number;
  /** Its due reminders that wait for it, counted up to 100,000, and how long the oldest has. */
  waiting: number;
  overdueMs: number;
}

/** Owed reminders: they were released, and no group has handled them. */
export interface UnhandledKind {
  kind: string;
  /** One that was released twice counts twice. */
  reminders: number;
  /** When the first and the last were released. */
  firstMs: number;
  lastMs: number;
  /** The groups that have a handler for the kind now. */
  groups: string[];
  /** Whether one of those takes them by itself once it runs. If not, each started after them. */
  isClaimable: boolean;
}

export interface AlarmState extends Alarm {
  raisedMs: number;
}

export interface LagFigures {
  namespace: string;
  atMs: number;
  roles: RoleState[];
  /** In the order of the flow. */
  stages: StageLag[];
  watermarks: WatermarkLag[];
  /** Those of Ripen's partitions that have no leader. The other figures leave them out. */
  offlinePartitions: { topic: string; partition: number }[];
  /** Oldest first, and at most 50 of a partition. */
  kafkaTransactions: KafkaTransaction[];
  scanner: {
    lastScanMs: number | null;
    /** The soonest parked reminder, if a scan should have moved it by now. */
    oldestUnmoved: { id: string; dueMs: number; overdueMs: number } | null;
    seriesOverdueMs: number;
  };
  outbox: { commands: number; reminders: number };
  /** The sum of `ready`'s end offsets. It grows by one for each reminder released, so two readings give a rate. */
  released: number;
  services: ServiceLag[];
  watchers: WatcherLag[];
  groups: GroupLag[];
  /** Of all stages and groups. One is new until it is dismissed. `conflicts` are the new ones whose id was in use. */
  deadLetters: { total: number; new: number; conflicts: number; estimated: boolean };
  /** The largest first, and at most 20. */
  unhandled: UnhandledKind[];
  /** Of all kinds, listed or not. `overdueMs` counts from the first release. */
  owed: { kinds: number; reminders: number; overdueMs: number };
  alarms: AlarmState[];
  /** Whatever keeps records or rows beyond the history. */
  /** Set while readers read again what the database lost, or groups wait for a decision about their outside effects. */
  recovery?: { rereading: { reader: string; done: number; total: number }[]; undecided: string[] };
  blockers: { message: string; advice: string }[];
}

export interface Finding {
  /** `critical`: delivery is late, stopped or lost. `warning`: someone should look. `note`: deliberate, or an effect. */
  severity: 'critical' | 'warning' | 'note';
  /** A role, `serve` for all of them, `kafka`, `producer`, `group NAME`, `service NAME`, `watcher NAME`, `dead letters`, `conflicts`, `unhandled`, `alarm` or `clean-up`. */
  stage: string;
  /** May quote users' text, made safe for a terminal but not for HTML. */
  message: string;
  /** What to do. */
  advice: string;
  /** What to dismiss to end it, where mending the cause does not. */
  dismiss?: { what: Dismissible; kind?: string };
}

export interface Verdict {
  /** The worst severity among the findings. Notes leave it `ok`. */
  status: 'ok' | 'warning' | 'critical';
  /** The stage at fault: the first finding's, unless all is well. */
  stage: string | null;
  summary: string;
  /** The worst first, and a cause before its effects. */
  findings: Finding[];
}

export interface LagReport extends LagFigures {
  /** The longest that anything due and not paused has waited, wherever it is. */
  overdueMs: number;
  /** How overdue a stage may be before the verdict names it. */
  maxMs: number;
  verdict: Verdict;
}

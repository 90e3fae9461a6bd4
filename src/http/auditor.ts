/** Puts what is done over HTTP in one namespace's audit trail. Entries are written together, behind the requests. */
import { systemClock } from '../app/clock.js';
import type { Connections } from '../app/connections.js';
import { type Action, describeAudit, subjectOf, wasRefused } from '../core/audit.js';
import { isRecord } from '../core/input/bad-input.js';
import { atMost } from '../kafka/connection/waiting.js';
import { keepTrying } from '../runtime/loops.js';
import { addToAudit } from '../store/admin/audit.js';
import type { Endpoint } from './endpoint.js';

/** The command line's name for what an endpoint does, where it has another. */
const ACTIONS: Record<string, string> = {
  cancelMatching: 'cancel',
  rescheduleByQuery: 'reschedule',
  redriveDeadLetters: 'dead redrive',
  discardDeadLetters: 'dead discard',
};
/** A program's own work. Any other endpoint that changes something is recorded, so a new one need not be listed. */
const UNRECORDED = new Set(['schedule', 'replace', 'declareGroup', 'receive', 'settle']);

const GATHER_MS = 100;
const MOST_WAITING = 20_000;
const WAIT_MS = 2000;

export class Auditor {
  #waiting: (Action & { startedAt: number })[] = [];
  #writing: Promise<void> | undefined;
  readonly #stop = new AbortController();

  constructor(private readonly connections: Connections) {}

  /** The endpoint, with its calls recorded. A cancel, which programs send too, is answered without waiting for that. */
  watch(endpoint: Endpoint): Endpoint {
    if (endpoint.method === 'GET' || UNRECORDED.has(endpoint.name)) return endpoint;
    const action = ACTIONS[endpoint.name] ?? endpoint.name;
    const hasPreview = 'execute' in ((endpoint.body as { shape?: object } | undefined)?.shape ?? {});
    const handle: Endpoint['handle'] = async (call) => {
      const { id, query, body, who } = call;
      if (hasPreview && !(isRecord(body) && body.execute)) return endpoint.handle(call);
      const entry = {
        who,
        via: 'http',
        action,
        subject: subjectOf(query, body, id ? { id } : {}),
        startedAt: performance.now(),
      } as const;
      const answer = await endpoint.handle(call).catch((error) => {
        if (!wasRefused(error)) void this.#add({ ...entry, confirmed: false });
        throw error;
      });
      const written = this.#add({ ...entry, confirmed: true });
      if (endpoint.status !== 202) await atMost(WAIT_MS, written);
      return answer;
    };
    return { ...endpoint, handle };
  }

  /** Writes what waits, if that takes only a moment. */
  async stop(): Promise<void> {
    this.#stop.abort();
    if (this.#writing) await atMost(WAIT_MS, this.#writing);
    for (const action of this.#waiting.splice(0)) this.#logInstead(action);
  }

  async #add(action: Action & { startedAt: number }): Promise<void> {
    if (this.#waiting.length >= MOST_WAITING) return this.#logInstead(action);
    this.#waiting.push(action);
    this.#writing ??= this.#write();
    return this.#writing;
  }

  async #write(): Promise<void> {
    const { connections } = this;
    const { signal } = this.#stop;
    await systemClock.sleep(GATHER_MS, signal);
    try {
      await keepTrying({ clock: systemClock, log: connections.log, signal }, 'write the audit trail', async () => {
        const actions = this.#waiting.map(({ startedAt, ...action }) => ({
          ...action,
          agoMs: performance.now() - startedAt,
        }));
        await addToAudit((await connections.uncheckedRuntime()).db, actions);
        this.#waiting.splice(0, actions.length);
      });
      this.#writing = this.#waiting.length > 0 ? this.#write() : undefined;
    } catch {
      // It was stopped, and `stop` logs what is left.
    }
  }

  #logInstead(action: Action): void {
    this.connections.log.error({}, `not in the audit trail: ${describeAudit(action)}`);
  }
}

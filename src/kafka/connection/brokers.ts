/** Keeps the list of brokers and the connections to each, and notes which brokers cannot be reached. */

import { isRipenError, messageOf, RipenError } from '../../core/errors.js';
import type { KafkaSettings } from '../types.js';
import { backoffMs, closed, isTransient, unavailable } from './failures.js';
import type { Call } from './kafkajs.js';
import { Link, type LinkObserver } from './link.js';
import { Throttles } from './quotas.js';
import { addressOf, WITHOUT_TLS } from './socket.js';
import { sharedController } from './waiting.js';

/** For a request that the broker answers from memory. */
export const QUICK_TIMEOUT_MS = 3000;
/** An address that has never answered is more likely wrong than down, so it is given up on sooner. */
export const FIRST_CONTACT_MS = 7000;
const PATIENCE_MS = 9000;
const ASK_ANOTHER_AFTER_MS = 300;

/** Which brokers there are, the links to them, and which are away. */
export class Brokers {
  readonly settings: KafkaSettings;
  /** Whether any broker has ever answered. */
  contacted = false;
  /** Set by whoever waits in the background, and so has no caller to tell that first contact is failing. */
  warnBeforeContact = false;
  #byId = new Map<number, string>();
  #preferred: string | undefined;
  readonly #links = new Set<Link>();
  readonly #shared = new Map<string, Link>();
  readonly #away = new Map<string, { error: RipenError; warned: boolean }>();
  readonly #throttles: Throttles;
  readonly #closing = sharedController();
  readonly #observer: LinkObserver = {
    answered: ({ address }) => {
      this.contacted = true;
      if (this.#away.get(address)?.warned) {
        this.settings.log.warn({ broker: address }, `Kafka at ${address} is answering again.`);
      }
      this.#away.delete(address);
    },
    failed: ({ address }, error) => {
      const warned = this.contacted || this.warnBeforeContact;
      if (warned && !this.#away.get(address)?.warned) this.settings.log.warn({ broker: address }, error.message);
      this.#away.set(address, { error, warned });
    },
    throttled: ({ address }, request, throttleMs) => this.#throttles.note(address, request, throttleMs),
    closed: (link) => this.#links.delete(link),
  };

  constructor(settings: KafkaSettings) {
    this.settings = settings;
    this.#throttles = new Throttles(settings);
  }

  learn(nodes: readonly { nodeId: number; host: string; port: number }[]): void {
    if (nodes.length > 0) this.#byId = new Map(nodes.map((node) => [node.nodeId, addressOf(node)]));
  }

  addressOf(nodeId: number): string | undefined {
    return this.#byId.get(nodeId);
  }

  known(): string[] {
    return [...this.#byId.values()];
  }

  /** The known brokers, less those whose last request failed. */
  present(): string[] {
    return this.known().filter((address) => !this.#away.has(address));
  }

  /** The broker most likely to answer. */
  responsive(): string {
    return this.#candidates()[0] ?? '';
  }

  /** A link for the caller alone, who closes it. */
  newLink(address: string): Link {
    const link = new Link(address, this.settings, this.#observer);
    if (this.#closing.signal.aborted) link.close();
    else this.#links.add(link);
    return link;
  }

  /** On a link that all quick requests share. */
  ask<Answer>(address: string, call: Call<Answer>): Promise<Answer> {
    const link = this.#shared.get(address) ?? this.newLink(address);
    this.#shared.set(address, link);
    return link.send(call, QUICK_TIMEOUT_MS);
  }

  /** On a link of its own, so that it holds up nothing else. */
  askSlow<Answer>(address: string, call: Call<Answer>): Promise<Answer> {
    const link = this.newLink(address);
    return link.send(call, PATIENCE_MS).finally(() => link.close());
  }

  /** Asks one broker, and the next as well whenever one fails or is slow. The first answer wins. */
  askAny<Answer>(call: Call<Answer>): Promise<Answer> {
    const candidates = this.#candidates();
    return new Promise((resolve, reject) => {
      const errors: unknown[] = [];
      let asked = 0;
      let answered = false;
      let timer: NodeJS.Timeout | undefined;
      const askNext = () => {
        clearTimeout(timer);
        const address = candidates[asked];
        if (answered || address === undefined) return;
        if (++asked < candidates.length) timer = setTimeout(askNext, ASK_ANOTHER_AFTER_MS);
        this.ask(address, call).then(
          (answer) => {
            clearTimeout(timer);
            if (!answered) this.#preferred = address;
            answered = true;
            resolve(answer);
          },
          (error) => {
            if (errors.push(error) < candidates.length) askNext();
            else reject(errors.find((each) => !isTransient(each)) ?? errors[0]);
          },
        );
      };
      if (candidates.length > 0) askNext();
      else reject(new RipenError('invalid-settings', 'No Kafka broker is named. Set KAFKA_BROKERS.'));
    });
  }

  /** The broker in use may be cut off from its controller and out of date, so `askAny` moves on to another. */
  rotate(): void {
    const live = this.present();
    this.#preferred = live[(live.indexOf(this.#preferred ?? '') + 1) % live.length];
  }

  /** Makes `askAny` begin with this broker. */
  prefer(nodeId: number): void {
    this.#preferred = this.addressOf(nodeId) ?? this.#preferred;
  }

  /** Repeats `attempt` while Kafka is unavailable, and gives up within 10 s unless given longer. */
  keepTrying<T>(attempt: () => Promise<T>, patienceMs = PATIENCE_MS): Promise<T> {
    return new Promise((resolve, reject) => {
      let lastError: unknown;
      let late = false;
      const giveUp = () => {
        late = true;
        reject(this.outage(lastError));
      };
      const timer = setTimeout(giveUp, this.contacted ? patienceMs : FIRST_CONTACT_MS);
      const run = async () => {
        for (let failures = 0; !late; failures++) {
          if (this.#closing.signal.aborted) throw closed();
          try {
            return resolve(await attempt());
          } catch (error) {
            if (!isTransient(error)) throw error;
            lastError = error;
          }
          await this.pause(backoffMs(failures));
        }
      };
      run()
        .catch(reject)
        .finally(() => clearTimeout(timer));
    });
  }

  /** The error for a caller whose time is up. */
  outage(lastError: unknown): RipenError {
    const addresses = this.settings.brokers.join(', ');
    const cause = lastError ?? this.#away.values().next().value?.error;
    const throttle = this.#throttles.recent();
    if (throttle && !cause) return unavailable(throttle);
    let message = cause ? messageOf(cause) : `Kafka at ${addresses} did not answer in time.`;
    if (!message.startsWith('Kafka at ')) message = `${message} The brokers are ${addresses}.`;
    if (throttle) message += ` ${throttle}`;
    if (!this.contacted) message += ' Check that it is running, and check KAFKA_BROKERS and the TLS and SASL settings.';
    if (!this.contacted && this.settings.ssl === true) message += ` ${WITHOUT_TLS}`;
    return isRipenError(cause) && !isTransient(cause) ? cause : unavailable(message);
  }

  /** Ends early on `close`. */
  pause(ms: number): Promise<void> {
    return this.settings.clock.sleep(ms, this.#closing.signal);
  }

  close(): void {
    this.#closing.abort();
    for (const link of this.#links) link.close();
  }

  #candidates(): string[] {
    const all = new Set([...(this.#preferred ? [this.#preferred] : []), ...this.known(), ...this.settings.brokers]);
    return [...all].sort((a, b) => Number(this.#away.has(a)) - Number(this.#away.has(b)));
  }
}

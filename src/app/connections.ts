/** One client's connections. Each is made at its first use, so a producer never loads the Postgres driver. */
import { RipenError } from '../core/errors.js';
import { Names } from '../core/names.js';
import type { Logger } from '../core/ports.js';
import { openKafka } from '../kafka/index.js';
import type { Kafka } from '../kafka/types.js';
import { Load } from '../runtime/load.js';
import { schemaVersion } from '../store/installation/migrations.js';
import type { Service } from '../store/service/service.js';
import { systemClock } from './clock.js';
import { createLogger, withFields } from './logger.js';
import type { AppRuntime, Commons } from './runtime.js';
import { badSetting, type ConnectOptions, type Environment, resolveSettings, type Settings } from './settings.js';

export class Connections {
  readonly settings: Settings;
  readonly names: Names;
  readonly log: Logger;
  /** The waits that Kafka's quotas have imposed, by the request's name. */
  readonly throttledMs = new Map<string, number>();
  #kafka: Kafka | undefined;
  #runtime: Promise<AppRuntime> | undefined;
  #checked: Promise<AppRuntime> | undefined;
  #service: Promise<Service> | undefined;
  #closed = false;
  #several: Connections[] | undefined;
  readonly #given: [ConnectOptions<unknown>, Environment];
  readonly #commons: Commons | undefined;

  constructor(options: ConnectOptions<unknown> = {}, env: Environment = process.env, commons?: Commons) {
    this.settings = resolveSettings(options, env);
    this.names = new Names(this.settings.namespace, this.settings.namespaces);
    this.log = this.settings.logger ?? createLogger(this.settings.logLevel);
    this.#given = [options, env];
    this.#commons = commons;
  }

  /** One for each of RIPEN_NAMESPACES, or just this one. They share pools and memory, and are closed with this one. */
  get namespaces(): readonly Connections[] {
    const { namespaces, isNamed, ssl, sasl } = this.settings;
    if (this.#commons || namespaces.length === 0) return [this];
    if (isNamed && String(namespaces) !== this.names.namespace) {
      throw badSetting('RIPEN_NAMESPACE and RIPEN_NAMESPACES are both set. Give one of them, or choose with a flag.');
    }
    if (namespaces.length === 1) return [this];
    const [options, env] = this.#given;
    const commons = { pools: new Map(), load: new Load() };
    this.#several ??= namespaces.map(
      (namespace) =>
        new Connections(
          { ...options, namespace, ssl, sasl, logger: withFields(this.log, { namespace }) },
          env,
          commons,
        ),
    );
    return this.#several;
  }

  get kafka(): Kafka {
    if (this.#kafka) return this.#kafka;
    this.#checkOpen();
    const { brokers, namespace, ssl, sasl, sessionTimeoutMs } = this.settings;
    if (brokers.length === 0)
      throw badSetting('no Kafka is named. Set KAFKA_BROKERS, or run `ripen dev` for a local one.');
    const { log } = this;
    this.#kafka = openKafka({
      brokers,
      clientId: `ripen-${namespace}`,
      ssl,
      sasl,
      sessionTimeoutMs,
      log,
      clock: systemClock,
      schemaVersion,
      throttledMs: this.throttledMs,
    });
    return this.#kafka;
  }

  /** For `setup` and `doctor`, which must work before the tables are right. Its clock is not yet Postgres's. */
  async uncheckedRuntime(): Promise<AppRuntime> {
    this.#checkOpen();
    this.#runtime ??= import('./runtime.js').then(({ createRuntime }) => createRuntime(this, this.#commons));
    return this.#runtime;
  }

  /** Rejects unless the tables are the ones that this Ripen needs. A failure is not remembered. */
  runtime(): Promise<AppRuntime> {
    this.#checked ??= this.uncheckedRuntime()
      .then((runtime) => runtime.check().then(() => runtime))
      .catch((error) => {
        this.#checked = undefined;
        throw error;
      });
    return this.#checked;
  }

  /** The service's own database. Only clients, `setup`, `doctor` and `relay` ask for it: `serve` never does. */
  async service(): Promise<Service> {
    this.#checkOpen();
    const { serviceDatabase, namespace, poolSize } = this.settings;
    if (!serviceDatabase) throw badSetting("no service's database is named. Set RIPEN_SERVICE_DATABASE_URL.");
    const options = { namespace, poolSize, log: this.log };
    this.#service ??= import('../store/service/service.js').then(
      ({ Service }) => new Service(serviceDatabase, options),
    );
    return this.#service;
  }

  async close(): Promise<void> {
    this.#closed = true;
    const runtime = await this.#runtime?.catch(() => undefined);
    const service = await this.#service?.catch(() => undefined);
    await Promise.all([
      this.#kafka?.close(),
      runtime?.db.close(),
      service?.db.close(),
      ...(this.#several ?? []).map((each) => each.close()),
    ]);
  }

  #checkOpen(): void {
    if (this.#closed) throw new RipenError('closed', 'this Ripen client is closed.');
  }
}

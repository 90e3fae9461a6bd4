export { delayLine, serve, setup } from './app/admin.js';
export type { AnyKinds, ReminderInput, Ripen } from './app/api.js';
export { connect } from './app/connect.js';
export type { DelayLine } from './app/delay-line.js';
export type { Server } from './app/serve.js';
export type { ServiceSetupOptions, ServiceSetupReport } from './app/service-setup.js';
export type { ConnectOptions } from './app/settings.js';
export type { SetupOptions, SetupReport } from './app/setup.js';
export type { ConsumeOptions, Consumer } from './consumers/consumer.js';
export { type WebhookOptions, type WebhookResult, webhook } from './consumers/destinations/webhook.js';
export {
  type BatchHandler,
  type Dead,
  type DueReminder,
  type Handler,
  type Handlers,
  handler,
  type RunContext,
  type RunHandler,
  type TransactionContext,
  type TransactionHandler,
} from './consumers/handlers.js';
export { type ErrorCode, isRipenError, RipenError } from './core/errors.js';
export { PermanentError, type Retry, RetryError } from './core/flow/retry.js';
export { SnoozeError } from './core/flow/snooze.js';
export type { EventName } from './core/flow/watching.js';
export type { EraseReport } from './core/history/erase-report.js';
export type { ListedReminder, ListFilter } from './core/history/listing.js';
export type {
  CatalogLag,
  ReminderState,
  Story,
  StoryCommand,
  StoryDeadLetter,
  StoryDelivery,
} from './core/history/story.js';
export { storyLines } from './core/history/story.js';
export type { EraseInput, EraseOptions, RescheduleInput } from './core/input/changes.js';
export type { CancelInput, Duration, Instant, Repeat, Weekday } from './core/input/fields.js';
export type { WatchAction, WatchedEvent, Watcher, WatchFunction, WatchOptions } from './core/input/watch.js';
export type { Failure, Lane, Missed, Outcome } from './core/model.js';
export type { Logger } from './core/ports.js';
export type { Role } from './core/roles.js';
export type { Sasl } from './kafka/types.js';
export type { DelayLineOptions } from './processors/delay-line/rules.js';
export type { CommandOptions } from './producers/producer.js';
export type { Adapter, ServiceDatabase, TransactionOf } from './store/user-transactions/adapter.js';

// Mails a user whose trial has ended.
import {
  Controller,
  Inject,
  Injectable,
  Logger,
  Module,
  type OnApplicationBootstrap,
  type OnModuleDestroy,
  Param,
  Post,
} from '@nestjs/common';
import type { Consumer, DueReminder, Ripen, RunContext, RunHandler } from 'ripen';
import { Mailer } from './mailer.js';
import { RIPEN, RipenModule } from './ripen.module.js';

type Trial = { user: string };
type Kinds = { 'trial-end': Trial };

@Injectable()
export class Trials {
  constructor(@Inject(RIPEN) private readonly ripen: Ripen<Kinds>) {}

  async begin(user: string): Promise<void> {
    const delay = process.env.TRIAL_LENGTH ?? '14d';
    await this.ripen.schedule({ id: `trial-end:${user}`, kind: 'trial-end', payload: { user }, delay });
  }
}

/** A handler is a provider like any other. Its options are fields. */
@Injectable()
export class TrialEnd implements RunHandler<Trial> {
  readonly retry = ['30s', '10m'];

  constructor(private readonly mailer: Mailer) {}

  async run({ payload }: DueReminder<Trial>, { idempotencyKey, signal }: RunContext): Promise<void> {
    await this.mailer.send({ to: payload.user, text: 'Your trial has ended.' }, idempotencyKey, signal);
  }
}

@Controller('users/:user')
export class TrialsController {
  constructor(private readonly trials: Trials) {}

  @Post('trial')
  begin(@Param('user') user: string): Promise<void> {
    return this.trials.begin(user);
  }
}

@Module({ imports: [RipenModule], controllers: [TrialsController], providers: [Trials, TrialEnd, Mailer] })
export class TrialsModule implements OnApplicationBootstrap, OnModuleDestroy {
  private consumer?: Consumer;

  constructor(
    @Inject(RIPEN) private readonly ripen: Ripen<Kinds>,
    private readonly trialEnd: TrialEnd,
  ) {}

  /** Nest calls this once every provider that a handler may use is ready. */
  async onApplicationBootstrap(): Promise<void> {
    this.consumer = await this.ripen.consume({ group: 'trials', handlers: { 'trial-end': this.trialEnd } });
  }

  /** Nest calls this before it shuts down the imported modules, so a call in hand can still use their providers. */
  async onModuleDestroy(): Promise<void> {
    Logger.log('Finishing the reminders in hand', TrialsModule.name);
    await this.consumer?.stop();
  }
}

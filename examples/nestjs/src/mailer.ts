import { Injectable } from '@nestjs/common';

/** Posts each mail to MAIL_URL, or prints it if that is not set. */
@Injectable()
export class Mailer {
  async send(mail: { to: string; text: string }, idempotencyKey: string, signal: AbortSignal): Promise<void> {
    if (!process.env.MAIL_URL) return console.log(`Mail to ${mail.to}: ${mail.text}`);
    const headers = { 'Content-Type': 'application/json', 'Idempotency-Key': idempotencyKey };
    const reply = await fetch(process.env.MAIL_URL, { method: 'POST', body: JSON.stringify(mail), headers, signal });
    if (!reply.ok) throw new Error(`the mail service answered ${reply.status}`);
  }
}

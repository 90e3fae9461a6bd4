// Notices at 09:00 on the customer's own clock: on the day after each billing date, and on an invoice's deadline.

export async function openInvoices({ ripen, push }) {
  await ripen.consume({
    group: 'invoices',
    handlers: {
      'invoice-ready': {
        run: ({ payload }, { idempotencyKey }) => push(payload.customer, 'your invoice is ready', idempotencyKey),
      },
      'invoice-due': {
        run: ({ payload }, { idempotencyKey }) =>
          push(payload.customer, `invoice ${payload.invoiceId} is due today`, idempotencyKey),
      },
    },
  });

  return {
    /** The day after the 31st is the 1st, in February too: the offset applies after the day is clamped. */
    setBillingDate: ({ customer, timeZone, time = '09:00' }, day) =>
      ripen.replace({
        id: `invoice-ready:${customer}`,
        kind: 'invoice-ready',
        payload: { customer },
        repeat: { every: 'month', on: day, offset: '1d', time, timeZone },
      }),

    /** `date` is as in 2027-03-15. */
    setDeadline: ({ customer, timeZone, time = '09:00' }, invoiceId, date) =>
      ripen.replace({
        id: `invoice-due:${invoiceId}`,
        kind: 'invoice-due',
        payload: { customer, invoiceId },
        dueAt: `${date}T${time}`,
        timeZone,
      }),

    markPaid: (invoiceId) => ripen.cancel(`invoice-due:${invoiceId}`),
  };
}

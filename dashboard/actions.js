/** Whatever changes something asks first, and then says how it went. */
import { byId } from './dom.js';
import { refreshAll } from './live.js';

const NOTICE_MS = 8000;
let noticeTimer;

function confirmed({ verb, subject, consequence }) {
  const dialog = byId('confirm');
  byId('confirm-title').textContent = `${verb}?`;
  byId('confirm-subject').textContent = subject;
  byId('confirm-text').textContent = consequence;
  byId('confirm-yes').textContent = verb;
  dialog.showModal();
  return new Promise((resolve) => {
    // Not `close`, which comes a frame late: by then the next question may be open, and would get this one's answer.
    dialog.onsubmit = ({ submitter }) => resolve(submitter.value === 'yes');
    dialog.oncancel = () => resolve(false);
  });
}

function notify(tone, text) {
  clearTimeout(noticeTimer);
  byId('notice').className = tone;
  byId('notice').textContent = text;
}

/** `work` resolves with the sentence to show. A failure stays on screen until the next action. */
export async function act(question, work) {
  if (!(await confirmed(question))) return;
  notify('note', 'Working…');
  try {
    notify('ok', await work());
    noticeTimer = setTimeout(() => notify('', ''), NOTICE_MS);
  } catch (error) {
    notify('critical', `${question.verb} failed: ${error.message}`);
  }
  refreshAll();
}

import { play, pool, ripen, rows, say, until } from '../stage.js';
import { openChat } from './chat.js';

let pushes = 0;
function push(user, text) {
  say(`push to ${user}: ${text}`);
  pushes++;
}

await play(async () => {
  const chat = await openChat({ ripen, pool, push, keepFor: '7s' });
  await chat.post('stayer', 'hello');
  say('stayer posts a message, kept for 7 s in place of 7 days');

  await chat.remindMe('stayer', 'water the plants', '5s');
  await chat.remindMe('leaver', 'renew the plan', '5s');
  await chat.deleteUser('leaver');
  say('stayer and leaver ask for a reminder in 5 s, in place of 3 hours; then leaver is deleted');

  await until(() => pushes >= 1);
  await chat.snooze('stayer', 'water the plants', '2s');
  say('stayer snoozes');

  await until(async () => pushes >= 2 && (await rows('select from messages')).length === 0);
  say('the message has disappeared');
});

/** Whatever changes something asks first, and then says how it went. */
import { type ComponentChildren as Children, createContext } from 'preact';
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { NoAnswer } from './api.js';
import { refreshAll } from './live.js';
import { literal, prose, type State } from './parts.js';

const NOTICE_MS = 8000;
const TYPING_MS = 250;

export interface Plan {
  /** What will happen, and any fields to fill in. */
  view: Children;
  /** What the fields, as they are filled in now, would do that may not be meant. */
  caution?: (fields: FormData) => Promise<string | undefined>;
  /** Resolves with what to tell. Left out if there is nothing to do. */
  work?: ((fields: FormData) => Promise<State>) | false;
}

interface Question {
  verb: string;
  subject: string;
  /** Changes nothing. Nobody can agree until it has answered. */
  plan(): Plan | Promise<Plan>;
}

/** Undefined where the token allows no change. */
const Ask = createContext<((question: Question) => void) | undefined>(undefined);

export function Action({ text, ...question }: Question & { text: string }) {
  const ask = useContext(Ask);
  if (!ask) return null;
  return (
    <button type="button" aria-label={`${text} ${question.subject}`} onClick={() => ask(question)}>
      {text}
    </button>
  );
}

export function Asking({ canWrite, children }: { canWrite: boolean; children: Children }) {
  const [question, setQuestion] = useState<Question>();
  const [notice, setNotice] = useState<State>();
  useEffect(() => {
    // Anything but a success stays until it is dismissed.
    const timer = notice?.[0] === 'ok' ? setTimeout(() => setNotice(undefined), NOTICE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [notice]);

  function end(outcome?: State) {
    setQuestion(undefined);
    if (outcome) setNotice(outcome);
  }
  return (
    <Ask.Provider value={canWrite ? setQuestion : undefined}>
      {children}
      {question && <Dialog key={question} question={question} end={end} />}
      <div role="status">
        {notice && (
          <p id="notice" class={notice[0]}>
            <span>{prose(notice[1])}</span>
            <button type="button" onClick={() => setNotice(undefined)}>
              Close
            </button>
          </p>
        )}
      </div>
    </Ask.Provider>
  );
}

/** It stays open until the work has succeeded, so that an error costs nothing that was typed. */
function Dialog({ question, end }: { question: Question; end(outcome?: State): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const typed = useRef(0);
  const [{ view, caution, work }, setPlan] = useState<Plan>({ view: <p>Looking…</p> });
  const [remark, setRemark] = useState<State>();
  const [isWorking, setWorking] = useState(false);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    const failed = (error: Error): Plan => ({ view: <p class="failed">{prose(error.message)}</p> });
    Promise.resolve(question.plan()).catch(failed).then(setPlan);
  }, [question]);

  function close(outcome?: State) {
    // Unlike removing the dialog, this gives the focus back.
    dialog.current?.close();
    if (outcome) keepFocusNear(document.activeElement);
    end(outcome);
  }
  function decline(event: Event) {
    event.preventDefault();
    if (!isWorking) close();
  }
  async function review(fields: FormData) {
    const mine = ++typed.current;
    // Only once the typing has paused.
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    const text = mine === typed.current ? await caution?.(fields).catch(() => undefined) : undefined;
    if (mine === typed.current) setRemark(text === undefined ? undefined : ['warning', text]);
  }
  async function agree(fields: FormData) {
    if (!work || isWorking) return;
    typed.current++;
    setWorking(true);
    setRemark(['note', 'Working…']);
    await work(fields).then(close, (error) => {
      const trouble: State =
        error instanceof NoAnswer
          ? ['warning', `It may or may not have been done. ${error.message} Look before you try again.`]
          : ['critical', `${question.verb} failed: ${error.message}`];
      // Escape, pressed twice, closes a dialog whatever its page says.
      if (dialog.current?.open) setRemark(trouble);
      else end(trouble);
    });
    setWorking(false);
    refreshAll();
  }
  return (
    <dialog ref={dialog} aria-labelledby="question" onCancel={decline}>
      <form
        onInput={(event) => review(new FormData(event.currentTarget))}
        onSubmit={(event) => {
          event.preventDefault();
          agree(new FormData(event.currentTarget));
        }}
      >
        <h2 id="question">{question.verb}?</h2>
        <p>{literal(question.subject)}</p>
        <div class="plan" aria-live="polite">
          {view}
          {remark && <p class={`remark ${remark[0]}`}>{prose(remark[1])}</p>}
        </div>
        <footer>
          <button type="button" aria-disabled={isWorking} onClick={decline}>
            Go back
          </button>
          <button type="submit" class="primary" disabled={!work} aria-disabled={isWorking}>
            {question.verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

/** An action often makes its own button go. The focus then moves to the button's section, not to the top of the page. */
function keepFocusNear(button: Element | null): void {
  const section = button?.closest('section');
  if (!button || !section) return;
  const watcher = new MutationObserver(() => {
    if (document.activeElement === button) return;
    watcher.disconnect();
    if (document.activeElement === document.body) section.focus({ preventScroll: true });
  });
  watcher.observe(section, { childList: true, subtree: true });
}

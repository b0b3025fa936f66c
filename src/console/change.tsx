import { createContext, type JSX } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import { call, refreshAll } from './api.ts';

export interface Change {
  title: string;
  /** Says what it would touch. */
  preview(): Promise<string>;
  /** Says what it did. */
  make(): Promise<string>;
}

/** A change whose preview is its own dry run. */
export function changeAt<Answer>(
  title: string,
  path: string,
  body: object,
  words: (answer: Answer, isDryRun: boolean) => string,
): Change {
  const send = async (isDryRun: boolean): Promise<string> =>
    words(await call<Answer>(path, { ...body, dry_run: isDryRun }), isDryRun);
  return { title, preview: () => send(true), make: () => send(false) };
}

/** Opens the dialog. Absent for a user who may change nothing. */
export const Propose = createContext<((change: Change) => void) | undefined>(undefined);

export function ChangeButton({ label, change }: { label: string; change: () => Change }): JSX.Element | null {
  const propose = useContext(Propose);
  return propose ? (
    <button type="button" onClick={() => propose(change())}>
      {label}
    </button>
  ) : null;
}

export function ChangeDialog({ change, onClose }: { change: Change; onClose: () => void }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ text, phase }, setStep] = useState({ text: 'Counting…', phase: 'busy' });
  const show = (work: Promise<string>, next: string): Promise<void> =>
    work.then(
      (said) => setStep({ text: said, phase: next }),
      ({ message }: Error) => setStep({ text: message, phase: 'failed' }),
    );
  useEffect(() => {
    dialog.current?.showModal();
    void show(change.preview(), 'previewed');
  }, [change]);
  const make = (): void => {
    setStep({ text: 'Working…', phase: 'busy' });
    dialog.current?.querySelector('button')?.focus();
    void show(change.make(), 'made').then(refreshAll);
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="change">
      <h2 id="change">{change.title}</h2>
      <p role="status" class={phase === 'failed' ? 'problem' : ''}>
        {text}
      </p>
      <div class="bar">
        <button type="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
        {phase === 'previewed' && (
          <button type="button" class="primary" onClick={make}>
            Confirm
          </button>
        )}
      </div>
    </dialog>
  );
}

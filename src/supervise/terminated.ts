import { journalSeqAt } from '../broker/ledger.ts';
import { PastRouting } from '../broker/past-routing.ts';
import { type JobRef, refOf } from '../broker/runs.ts';
import { getMessage } from '../broker/stored.ts';
import type { FailureReport } from '../job/failure.ts';
import { printable } from '../job/text.ts';
import { deadLetterFor, reportEnd } from './letters.ts';
import type { Supervisor } from './supervisor.ts';

export interface Termination {
  stream: string;
  seq: number;
  priority: JobRef['priority'];
  deliveries: number;
  why: string;
  /** When the broker reported it. */
  time: string;
}

/** A plain client's `term()` has deleted the job. Its dead letter is made from the history, or says that it is lost. */
export async function restoreTerminated(
  supervisor: Supervisor,
  { stream, seq, priority, deliveries, why, time }: Termination,
): Promise<void> {
  const { broker, revisions, writer, log } = supervisor;
  const source = broker.names.tierStream(stream);
  await writer.ledger.flush();
  const journalSeq = await journalSeqAt(broker, source, seq);
  const accepted = journalSeq ? await getMessage(broker, broker.names.incoming, { seq: journalSeq }) : undefined;
  const message = accepted
    ? await (await PastRouting.read(broker, revisions)).of(accepted)
    : { subject: '', header: '', body: new Uint8Array() };
  const job = { ...refOf(stream, { ...message, seq, time }), priority };

  const ended = `A client ended it with term()${why ? `: ${printable(why, 500)}` : ''}.`;
  const lost = `${ended} The job is lost: message ${seq} of ${source} is no longer in the history.`;
  const report: FailureReport = { reason: 'failed', detail: accepted ? ended : lost, attempt: deliveries };
  const letter = deadLetterFor(supervisor, job, message, report, { isLost: !accepted });
  await writer.writeSome(letter.stream, [letter]);
  if (!accepted) log.error({ stream, seq }, lost);
  reportEnd(supervisor, job, letter, report, accepted ? undefined : 'lost');
}

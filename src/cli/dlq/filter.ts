import { InvalidArgumentError } from '@commander-js/extra-typings';
import { readDuration } from '../../config/units.ts';
import type { Broker } from '../../farm/broker.ts';
import { UsageError } from '../../job/errors.ts';
import { jobIdOf } from '../../job/message.ts';
import { isReason, type Reason, REASONS } from '../../job/reasons.ts';
import { leaderInfo } from '../../nats/stored.ts';
import { type Selected, selectLetters } from '../../operations/dead-letters/select.ts';
import { didYouMean } from '../../text/suggest.ts';
import { listOf, quote } from '../../text/text.ts';
import { brokerCommand } from '../options.ts';
import { EXIT, warn } from '../output.ts';

function reasons(text: string, earlier: Reason[] = []): Reason[] {
  const given = text.split(',').map((reason) => reason.trim().toLowerCase());
  const unknown = given.find((reason) => !isReason(reason));
  if (unknown !== undefined)
    throw new InvalidArgumentError(`Reasons: ${REASONS.join(', ')}.${didYouMean(unknown, REASONS)}`);
  return [...earlier, ...given.filter(isReason)];
}

function moment(text: string): number {
  const agoMs = readDuration(text);
  if (agoMs !== undefined) return Date.now() - agoMs;
  if (/^\d{4}-\d\d-\d\d/.test(text) && !Number.isNaN(Date.parse(text))) return Date.parse(text);
  throw new InvalidArgumentError('Give a duration such as 2h, or a time such as 2027-01-02T15:00Z.');
}

export function filteringCommand(name: string, description: string) {
  return brokerCommand(name, description)
    .argument('[ids...]', 'only these jobs')
    .option('--reason <reason>', 'only this reason; may be repeated', reasons)
    .option('--since <when>', 'only letters since then, as in 2h or 2027-01-02T15:00Z', moment)
    .option('--where <selector>', 'only jobs that match, as in "tier = \'gpu_xl\'"')
    .option('--all', 'every letter');
}

interface FilterOptions {
  reason?: Reason[];
  since?: number;
  where?: string;
  all?: boolean;
}

export function requireFilter(ids: string[], { reason, since, where, all }: FilterOptions): void {
  if (ids.length === 0 && (reason ?? since ?? where ?? all) === undefined) {
    throw new UsageError('Say which letters: ids, --reason, --since, --where or --all.');
  }
}

/** The letters that are there now, so that any that come later are left alone. */
export async function openLetters(broker: Broker, ids: string[], { reason, since, where }: FilterOptions) {
  const { rules } = await broker.revisions.active();
  const only = reason?.length === 1 ? reason[0] : undefined;
  const { created, state } = await leaderInfo(broker, broker.names.deadLetters, broker.names.dead(only ?? '*'));
  const toRead = Object.values(state.subjects ?? {}).reduce((sum, letters) => sum + letters, 0);
  const unmatched = new Set(ids.map((id) => id.normalize()));
  async function* select(): AsyncGenerator<Selected> {
    const filter = { ids, reasons: reason, since, where };
    for await (const selected of selectLetters(broker, rules.farm, filter, state.last_seq)) {
      if (unmatched.size > 0) for (const letter of selected.letters) unmatched.delete(jobIdOf(letter).normalize());
      yield selected;
    }
  }
  /** Once the letters are read: names the ids that selected none, and makes the command's answer a no. */
  function reportUnmatched(): void {
    if (unmatched.size === 0) return;
    warn(`No dead letter matches ${listOf([...unmatched].map((id) => quote(id)))}.`);
    process.exitCode = EXIT.no;
  }
  return { rules, created, toRead, select, reportUnmatched };
}

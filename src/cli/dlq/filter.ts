import { InvalidArgumentError } from '@commander-js/extra-typings';
import type { Broker } from '../../broker/connect.ts';
import { Revisions } from '../../broker/revisions.ts';
import { readDuration } from '../../config/units.ts';
import { selectLetters } from '../../dead-letter/select.ts';
import { UsageError } from '../../job/errors.ts';
import { isReason, type Reason, REASONS } from '../../job/reasons.ts';
import { didYouMean } from '../../job/suggest.ts';
import { brokerCommand } from '../options.ts';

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
  const { rules } = await new Revisions(broker).active();
  const only = reason?.length === 1 ? reason[0] : undefined;
  const { created, state } = await broker.jsm.streams.info(broker.names.deadLetters, {
    subjects_filter: broker.names.dead(only ?? '*'),
  });
  const toRead = Object.values(state.subjects ?? {}).reduce((sum, letters) => sum + letters, 0);
  return {
    rules,
    created,
    toRead,
    select: () => selectLetters(broker, rules.farm, { ids, reasons: reason, since, where }, state.last_seq),
  };
}

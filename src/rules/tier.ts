import { Refusal } from '../job/reasons.ts';
import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';
import type { Content } from './content.ts';
import type { Field, Source } from './farm.ts';
import { asType, miswritten, readSource } from './fields.ts';
import { describeSource } from './source.ts';

/** Finds a job's tier in the known list. */
export class TierReader {
  private readonly byLowerCase: Map<string, string>;
  private readonly known: string;
  private readonly tiers: readonly string[];
  private readonly field: Field;

  constructor(tiers: readonly string[], field: Field) {
    this.tiers = tiers;
    this.field = field;
    this.byLowerCase = new Map(tiers.map((tier) => [tier.toLowerCase(), tier]));
    this.known = `Known tiers: ${listOf(tiers)}.`;
  }

  read(content: Content): string | Refusal {
    let stamp: string | undefined;
    let stampSource: Source | undefined;
    for (const source of this.field.from) {
      const repeats = 'header' in source ? content.headers.valuesOf(source.header) : undefined;
      for (let index = 0; index < (repeats?.length ?? 1); index++) {
        const found = repeats ? repeats[index] || undefined : readSource(content, source, 'string');
        if (found === undefined) continue;
        const text = asType(found, 'string');
        if (typeof text !== 'string') {
          return new Refusal(
            'invalid-field',
            `${describeSource(source)} is ${quote(found)}, not one tier. ${this.known}`,
          );
        }
        if (stampSource && stamp?.toLowerCase() !== text.toLowerCase()) {
          const other = source === stampSource ? 'and also' : `but ${describeSource(source)} says`;
          const both = `${describeSource(stampSource)} says ${quote(stamp)} ${other} ${quote(text)}`;
          return new Refusal('tier-conflict', `${both}. Send one tier.`);
        }
        stamp = text;
        stampSource = source;
      }
    }
    if (stamp === undefined) return this.whenAbsent(content);
    return (
      this.byLowerCase.get(stamp) ??
      this.byLowerCase.get(stamp.toLowerCase()) ??
      new Refusal(
        'unknown-tier',
        `The tier ${quote(stamp)} is not known.${didYouMean(stamp, this.tiers)} ${this.known}`,
      )
    );
  }

  private whenAbsent(content: Content): string | Refusal {
    const slip = miswritten(content, this.field);
    if (slip === undefined && typeof this.field.default === 'string') return this.field.default;
    const mend = slip ?? `Set ${this.field.from.map(describeSource).join(' or ')}.`;
    return new Refusal('missing-tier', `The job has no tier. ${mend} ${this.known}`);
  }
}

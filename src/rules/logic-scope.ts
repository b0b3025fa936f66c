import { quote } from '../text/text.ts';
import type { FieldType } from './farm.ts';

export const MAX_NESTING = 40;

/** What a condition may name. */
export interface Vocabulary {
  fields: ReadonlyMap<string, FieldType>;
  /** For fields with a fixed set of values, such as the tier. */
  choices: ReadonlyMap<string, readonly string[]>;
  /** Whether the fields are what jobs happen to have, and not declared ones. */
  isFound?: boolean;
}

export interface ConditionProblem {
  message: string;
  /** Where it is in a JsonLogic rule. */
  path: (string | number)[];
  /** Where it is in a selector. */
  offset: number | undefined;
}

export interface Operation {
  operator: string;
  args: unknown[];
  /** The scope of argument `index`. */
  at: (index: number) => Scope;
}

interface Shared {
  vocabulary: Vocabulary;
  offsets: ReadonlyMap<unknown, number> | undefined;
  problems: ConditionProblem[];
  fieldsRead: Set<string>;
}

/** A place in a condition that is being compiled. */
export class Scope {
  private readonly shared: Shared;
  private readonly path: (string | number)[];
  private readonly offset: number | undefined;
  /** Inside `some`, `all` or `none`, where `var: ""` is the item and no field is in reach. */
  readonly inList: boolean;

  private constructor(shared: Shared, path: (string | number)[], offset: number | undefined, inList: boolean) {
    this.shared = shared;
    this.path = path;
    this.offset = offset;
    this.inList = inList;
  }

  /** `offsets` is given for a selector, and places its nodes in its text. */
  static root(vocabulary: Vocabulary, offsets?: ReadonlyMap<unknown, number>): Scope {
    return new Scope({ vocabulary, offsets, problems: [], fieldsRead: new Set() }, [], undefined, false);
  }

  get vocabulary(): Vocabulary {
    return this.shared.vocabulary;
  }

  get problems(): ConditionProblem[] {
    return this.shared.problems;
  }

  get fieldsRead(): Set<string> {
    return this.shared.fieldsRead;
  }

  get isSelector(): boolean {
    return this.shared.offsets !== undefined;
  }

  overItems(): Scope {
    return new Scope(this.shared, this.path, this.offset, true);
  }

  refuse(message: string): undefined {
    this.problems.push({ message, path: this.isSelector ? [] : this.path, offset: this.offset });
    return undefined;
  }

  /** Takes `{ operator: args }` apart, or refuses what is not of that shape. */
  open(node: unknown): Operation | undefined {
    if (typeof node !== 'object' || node === null || Array.isArray(node)) {
      const mend = Array.isArray(node)
        ? 'Remove the brackets or dashes, or join its items with "and"'
        : 'Compare a field';
      return this.refuse(`A condition is needed here, not ${node === null ? 'nothing' : quote(node)}. ${mend}.`);
    }
    if (this.path.length >= MAX_NESTING * 2) return this.refuse(`A condition may nest ${MAX_NESTING} levels deep.`);
    const entries: [string, unknown][] = Object.entries(node);
    const [first] = entries;
    if (!first) return this.refuse('An empty condition would match every job. Remove "when", or write a condition.');
    if (entries.length > 1) {
      const keys = entries.slice(0, 4).map(([key]) => quote(key));
      return this.refuse(`A JsonLogic object has one operator, not ${keys.join(' and ')}. Join conditions with "and".`);
    }
    const [operator, given] = first;
    const args: unknown[] = Array.isArray(given) ? given : [given];
    const at = (index: number): Scope => {
      const offset = this.shared.offsets?.get(args[index]) ?? this.shared.offsets?.get(node);
      return new Scope(this.shared, [...this.path, operator, index], offset, this.inList);
    };
    return { operator, args, at };
  }

  hasArguments({ operator, args }: Operation, least: number, most = least): boolean {
    if (args.length >= least && args.length <= most) return true;
    const wanted = most === least ? `${least}` : most === Infinity ? `${least} or more` : `${least} or ${most}`;
    const mend = operator.startsWith('>') && args.length === 3 ? ' For a range, use "<" or "<=".' : '';
    this.refuse(`"${operator}" takes ${wanted} argument${most === 1 ? '' : 's'}, not ${args.length}.${mend}`);
    return false;
  }
}

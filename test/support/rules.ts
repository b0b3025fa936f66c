import { checkRoutes } from '../../src/config/load.ts';
import { formatProblem } from '../../src/config/problems.ts';
import { headerBlock, headerLines } from '../../src/job/headers.ts';
import { destinationOf, Rules } from '../../src/rules/decide.ts';

export const check = (text: string | Buffer) => checkRoutes(Buffer.from(text), 'routes.yaml');

export const problemsIn = (text: string | Buffer) => check(text).problems.map(formatProblem);

/** A function that routes a job by the rules in `text`. */
export function routerFor(text: string) {
  const { farm } = check(text);
  if (!farm) throw new Error(problemsIn(text).join('\n'));
  const rules = new Rules(JSON.parse(JSON.stringify(farm)));
  return (job: unknown, headers: Record<string, string> = {}) => {
    const body = job instanceof Uint8Array ? job : Buffer.from(typeof job === 'string' ? job : JSON.stringify(job));
    const decision = rules.decide({ header: headerBlock(headerLines(headers)), body });
    return Object.assign({ to: destinationOf(decision) }, decision, decision.outcome) as typeof decision &
      Record<string, any>;
  };
}

/** A file whose first route has this condition, written as YAML on line 9. */
export const withCondition = (when: string) => `tiers: [gpu, gpu-xl]
fields:
  vram_gb: { type: number }
  gpu: { type: boolean }
  task: { type: string }
  tags: { type: list }
routes:
  - name: conditional
    when: ${when}
    to: matched
  - { name: rest, to: rest }
streams: { matched: {}, rest: {} }
`;

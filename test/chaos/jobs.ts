/** Job `number` is the same everywhere, so that the checker can tell what should have arrived. */
export function jobOf(number: number) {
  const tier = number % 50 === 0 ? 'mistyped' : number % 3 === 0 ? 'worked' : 'kept';
  const kind = number % 3001 === 0 ? 'long' : number % 1999 === 0 ? 'broken' : number % 997 === 0 ? 'flaky' : 'quick';
  const body = `{"id":"job-${number}","tier":"${tier}","kind":"${kind}","user":"u${number % 7}","number":${number},"priority":${number % 10},"seed":9223372036854${number % 1000}}`;
  return { id: `job-${number}`, tier, kind, body, header: `é${number}` };
}

/** Jobs of the tier `kept` stay in their stream, where every copy can be counted. The others have workers. */
export const KEPT = ['kept-a', 'kept-b'];
export const WORKED = ['worked-a', 'worked-b'];

export const routesOf = (side: number, replicas: number) => `tiers: [kept, worked, probe]
stream_replicas: ${replicas}
fields: { user: { type: string } }
streams:
  kept-a: {}
  kept-b: {}
  worked-a: { lease: 5s, attempts: 5, retry_delay: 100ms, fair_by: user }
  worked-b: { lease: 5s, attempts: 5, retry_delay: 100ms, promote_after: 2s }
  probes: {}
routes:
  - { name: kept, tier: kept, to: ${KEPT[side]} }
  - { name: worked, tier: worked, to: ${WORKED[side]} }
  - { name: probes, tier: probe, to: probes }
`;

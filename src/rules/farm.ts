/** A checked routes.yaml, as plain JSON. The broker stores this form, so a change to it needs a migration. */
export interface Farm {
  format: 1;
  namespace: string;
  tiers: string[];
  /** Always holds `tier`, `priority` and `id`. */
  fields: Record<string, Field>;
  streams: Record<string, StreamSettings>;
  routes: Route[];
  priorityScale: number;
  streamReplicas: number;
  historyMs: number;
  historyBytes: number;
  duplicateWindowMs: number;
}

export type FieldType = 'string' | 'number' | 'boolean' | 'list';
export type FieldValue = string | number | boolean | string[];

/** A header's name is in lower case. */
export type Source = { header: string } | { path: string[] };

export interface Field {
  type: FieldType;
  from: Source[];
  default?: FieldValue;
}

export interface StreamSettings {
  requires: Record<string, number>;
  timeoutMs: number;
  leaseMs: number;
  attempts: number;
  retryDelayMs: number;
  ttlMs?: number;
  /** A declared field whose values take turns. */
  fairBy?: string;
  promoteAfterMs?: number;
  alarms: { depth: number; oldestMs: number; noWorkersMs: number };
}

export type Logic = null | boolean | number | string | Logic[] | { [operator: string]: Logic };

export interface Condition {
  /** As the operator wrote it. */
  text: string;
  /** Guarded JsonLogic that holds only when the condition is true, and not when it is false or unknown. */
  logic: Logic;
  fields: string[];
}

export type Route = { name: string; tiers?: string[]; when?: Condition } & ({ to: string } | { reject: string });

/** The fields read from one job. An absent one is undefined. */
export type Facts = Record<string, FieldValue | undefined>;

export const BUILT_IN_FIELDS = {
  tier: { type: 'string', from: [{ header: 'tier' }, { path: ['tier'] }] },
  priority: { type: 'string', from: [{ header: 'priority' }, { path: ['priority'] }], default: 'normal' },
  id: { type: 'string', from: [{ path: ['id'] }, { header: 'nats-msg-id' }] },
} satisfies Record<string, Field>;

export function isBuiltInField(name: string): name is keyof typeof BUILT_IN_FIELDS {
  return Object.hasOwn(BUILT_IN_FIELDS, name);
}

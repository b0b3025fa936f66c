import { lastToken } from './subject.ts';

/** Highest first. Each is also the name of a pinned consumer. */
export const PRIORITIES = ['high', 'normal', 'low'] as const;
export type Priority = (typeof PRIORITIES)[number];

export function isPriority(text: string): text is Priority {
  return text === 'normal' || text === 'high' || text === 'low';
}

export function priorityOnScale(value: number, scale: number): Priority {
  if (value * 3 < scale) return 'low';
  return value * 3 > scale * 2 ? 'high' : 'normal';
}

export function priorityOfSubject(subject: string): Priority {
  const last = lastToken(subject);
  return isPriority(last) ? last : 'normal';
}

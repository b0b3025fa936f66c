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
  if (isPriority(last)) return last;
  const parked = last.slice(last.indexOf('-') + 1);
  return isPriority(parked) ? parked : 'normal';
}

/** Why a job lies where no consumer reads: an operator holds it, or it waits for its turn in a fair stream. */
export type Parking = 'held' | 'turn';

/** The last token of a job's subject in a tier stream. Only those that are a bare priority have a consumer. */
export type Shelf = Priority | `${Parking}-${Priority}`;

export const shelfOf = ({ priority = 'normal', parked }: { priority?: Priority; parked?: Parking }): Shelf =>
  parked ? `${parked}-${priority}` : priority;

export const SHELVES = [undefined, 'turn' as const, 'held' as const].flatMap((parked) =>
  PRIORITIES.map((priority) => shelfOf({ priority, parked })),
);

export function parkingOfSubject(subject: string): Parking | undefined {
  return /\.(held|turn)-\w+$/.exec(subject)?.[1] as Parking | undefined;
}

import type { JSX } from 'preact';
import { duration, grouped } from '../text/text.ts';

/** A handful of jobs should not look like a mountain. */
const LEAST_SCALE = 10;

/** Depth over time, newest at the right. A gap in the figures is a gap in the line. */
export function DepthChart({ depths, stepSeconds }: { depths: (number | null)[]; stepSeconds: number }): JSX.Element {
  const points = Math.max(depths.length, 2);
  const peak = Math.max(0, ...depths.map((depth) => depth ?? 0));
  const stretches: [x: number, y: number][][] = [[]];
  for (const [index, depth] of depths.entries()) {
    if (depth === null) stretches.push([]);
    else
      stretches
        .at(-1)
        ?.push([
          ((points - depths.length + index) / (points - 1)) * 100,
          39 - (depth / Math.max(peak, LEAST_SCALE)) * 36,
        ]);
  }
  const shapes = stretches
    .filter((stretch) => stretch.length > 0)
    .flatMap((stretch) => {
      const line = stretch.map((point) => point.join(',')).join(' ');
      return [
        <polygon class="area" points={`${stretch[0]?.[0]},40 ${line} ${stretch.at(-1)?.[0]},40`} />,
        <polyline class="line" points={line} />,
      ];
    });
  const caption = `depth, last ${duration(points * stepSeconds)}`;
  return (
    <figure class="chart">
      <svg viewBox="0 0 100 40" preserveAspectRatio="none" role="img" aria-label={caption}>
        {shapes}
      </svg>
      <figcaption>
        <span>{caption}</span>
        <span>peak {grouped(peak)}</span>
      </figcaption>
    </figure>
  );
}

import { Presets, SingleBar } from 'cli-progress';

export interface ProgressBar {
  update: (done: number, total: number) => void;
  stop: () => void;
}

/** Drawn on standard error, and only on a terminal. */
export function progressBar(label: string): ProgressBar {
  const bar = new SingleBar(
    { format: `${label} {bar} {percentage}% {value}/{total}`, clearOnComplete: true, linewrap: true },
    Presets.shades_classic,
  );
  let started = false;
  return {
    update(done, total) {
      if (!started) bar.start(total, done);
      started = true;
      bar.setTotal(total);
      bar.update(Number(done.toFixed(2)));
    },
    stop: () => bar.stop(),
  };
}

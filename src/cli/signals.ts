/** Calls `stop` with the number of times that SIGTERM or Ctrl-C has come. With `onHangUp`, SIGHUP can be the first. */
export function onStopSignal(stop: (times: number) => void, onHangUp = false): void {
  let times = 0;
  let lastAt = -Infinity;
  if (onHangUp) process.on('SIGHUP', () => times === 0 && stop(++times));
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    process.on(signal, () => {
      // npm passes on the Ctrl-C that the terminal has sent too.
      if (signal === 'SIGINT' && performance.now() - lastAt < 100) return;
      lastAt = performance.now();
      stop(++times);
    });
  }
}

/** Aborts at the first signal. A second ends the process. */
export function stopSignal(): AbortSignal {
  const stopping = new AbortController();
  onStopSignal((times) => (times === 1 ? stopping.abort() : process.exit(1)));
  return stopping.signal;
}

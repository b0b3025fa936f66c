import { useEffect, useState } from 'preact/hooks';

const LOGIN_KEY = 'render-router login';
const refreshes = new EventTarget();

export class ApiError extends Error {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

/** It lasts as long as the tab, and is sent only by this page's own calls. */
export function setLogin(authorization: string | undefined): void {
  if (authorization) sessionStorage.setItem(LOGIN_KEY, authorization);
  else sessionStorage.removeItem(LOGIN_KEY);
}

export const hasLogin = (): boolean => sessionStorage.getItem(LOGIN_KEY) !== null;

/** With a body, it is a POST. */
export async function call<Answer>(path: string, body?: object, signal?: AbortSignal): Promise<Answer> {
  const authorization = path === 'status' ? null : sessionStorage.getItem(LOGIN_KEY);
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    body: body && JSON.stringify(body),
    headers: authorization ? { authorization } : {},
    // Otherwise the browser would ask for a password itself.
    credentials: 'omit',
    signal,
  }).catch(() => Promise.reject(new ApiError('The router does not answer.', 0)));
  const answer = (await response.json().catch(() => undefined)) as (Answer & { error?: string }) | undefined;
  if (response.ok && answer) return answer;
  throw new ApiError(answer?.error ?? `The router answers ${response.status}.`, response.status);
}

export function refreshAll(): void {
  refreshes.dispatchEvent(new Event('refresh'));
}

export interface Polled<Answer> {
  data?: Answer;
  /** When that came. */
  at?: Date;
  error?: ApiError;
}

/** Reads a path again and again, and less often the longer it takes. The last good answer stays through a failure. */
export function usePoll<Answer>(path: string, everyMs = 2000, withinMs = 120_000): Polled<Answer> {
  const [state, setState] = useState<Polled<Answer> & { path?: string }>({});
  useEffect(() => {
    let [timer, round] = [0, 0];
    const read = async (): Promise<void> => {
      clearTimeout(timer);
      const [own, began] = [++round, performance.now()];
      const result = await call<Answer>(path, undefined, AbortSignal.timeout(withinMs)).then(
        (data) => ({ data, at: new Date(), error: undefined }),
        (error: ApiError) => ({ error }),
      );
      if (own !== round) return;
      setState((before) => ({ ...(before.path === path && before), ...result, path }));
      const pauseMs = result.error
        ? Math.min(everyMs, 2000)
        : Math.max(everyMs, Math.min(withinMs, (performance.now() - began) * 10));
      const isMistake = result.error && result.error.status >= 400 && result.error.status < 404;
      if (!isMistake && pauseMs < Infinity) timer = window.setTimeout(refresh, pauseMs);
    };
    const refresh = (): void => void read();
    refresh();
    refreshes.addEventListener('refresh', refresh);
    return () => {
      round++;
      clearTimeout(timer);
      refreshes.removeEventListener('refresh', refresh);
    };
  }, [path, everyMs, withinMs]);
  return state.path === path ? state : {};
}

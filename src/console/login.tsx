import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { ApiError, call, refreshAll, setLogin } from './api.ts';
import { valuesOf } from './parts.tsx';

export function Login(): JSX.Element {
  const [problem, setProblem] = useState('');
  const signIn = (event: SubmitEvent): void => {
    const { user, secret } = valuesOf(event);
    const pair = String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`));
    setLogin(user ? `Basic ${btoa(pair)}` : `Bearer ${secret}`);
    call('me').then(refreshAll, ({ status, message }: ApiError) => {
      setLogin(undefined);
      setProblem(status === 401 ? 'The broker does not know that login.' : message);
    });
  };
  return (
    <form class="card login" method="post" onSubmit={signIn}>
      <h2>Sign in as a user of the broker</h2>
      <label>
        User
        <input name="user" autocomplete="username" autocapitalize="off" placeholder="render-operator" />
      </label>
      <label>
        Password, or with no user a token
        <input name="secret" type="password" autocomplete="current-password" required />
      </label>
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
      <button class="primary">Sign in</button>
    </form>
  );
}

import { pauseCommands } from './pause.ts';
import { run } from './run.ts';
import { controls } from './controls.ts';
import { command as jobs } from './jobs.ts';
import { command as logs } from './logs.ts';
import { command as rules } from './rules.ts';
import { workerCommands } from './workers.ts';
import { command as check } from './check.ts';
import { command as demo } from './demo.ts';
import { command as diff } from './diff.ts';
import { command as dlq } from './dlq.ts';
import { command as explain } from './explain.ts';
import { command as generate } from './generate.ts';
import { command as init } from './init.ts';
import { command as repair } from './repair.ts';
import { command as reroute } from './reroute.ts';
import { command as serve } from './serve.ts';
import { command as status } from './status.ts';
import { command as submit } from './submit.ts';
import { command as why } from './why.ts';
import { command as work } from './work.ts';

run([
  serve,
  init,
  check,
  explain,
  diff,
  submit,
  work,
  status,
  jobs,
  why,
  logs,
  ...controls,
  ...pauseCommands,
  reroute,
  ...workerCommands,
  rules,
  dlq,
  repair,
  demo,
  generate,
]);

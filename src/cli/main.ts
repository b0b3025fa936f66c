import { run } from './run.ts';
import { command as cancel } from './cancel.ts';
import { command as check } from './check.ts';
import { command as demo } from './demo.ts';
import { command as diff } from './diff.ts';
import { command as dlq } from './dlq.ts';
import { command as explain } from './explain.ts';
import { command as generate } from './generate.ts';
import { command as init } from './init.ts';
import { command as pause } from './pause.ts';
import { command as repair } from './repair.ts';
import { command as reroute } from './reroute.ts';
import { command as resume } from './resume.ts';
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
  why,
  pause,
  resume,
  cancel,
  reroute,
  dlq,
  repair,
  demo,
  generate,
]);

import { Command, CommanderError, type CommandUnknownOpts } from '@commander-js/extra-typings';
import manifest from '../../package.json' with { type: 'json' };
import { EXIT, reportFailure, warn } from './output.ts';

/** Only the command that runs is loaded, which keeps short ones quick to start. */
const COMMANDS: Record<string, () => Promise<{ command: CommandUnknownOpts }>> = {
  serve: () => import('./serve.ts'),
  init: () => import('./init.ts'),
  check: () => import('./check.ts'),
  explain: () => import('./explain.ts'),
  diff: () => import('./diff.ts'),
  submit: () => import('./submit.ts'),
  work: () => import('./work.ts'),
  status: () => import('./status.ts'),
  why: () => import('./why.ts'),
  pause: () => import('./pause.ts'),
  resume: () => import('./resume.ts'),
  cancel: () => import('./cancel.ts'),
  reroute: () => import('./reroute.ts'),
  dlq: () => import('./dlq.ts'),
  demo: () => import('./demo.ts'),
  generate: () => import('./generate.ts'),
};

function handleUsageErrors(command: CommandUnknownOpts): void {
  command.exitOverride();
  // The value of a mistyped option may be a password.
  command.configureOutput({
    outputError: (text) => warn(text.replace(/(unknown option '[^=]*)=.*'/s, "$1'").trimEnd()),
  });
  command.commands.forEach(handleUsageErrors);
}

async function run(args: string[]): Promise<void> {
  const program = new Command('render-router').description(manifest.description).version(manifest.version);
  const named = Object.entries(COMMANDS).filter(([name]) => name === args[0]);
  for (const [, load] of named.length > 0 ? named : Object.entries(COMMANDS))
    program.addCommand((await load()).command);
  handleUsageErrors(program);
  await program.parseAsync(args, { from: 'user' });
}

// A reader such as `head` or `tee` may leave early. The command's work still has to be finished.
for (const output of [process.stdout, process.stderr]) output.on('error', () => {});

const args = process.argv.slice(2);
run(args).catch((error: unknown) => {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.usage;
  else reportFailure(error, args.includes('--json'));
});

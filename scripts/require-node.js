// Runs first in `npm start`, `npm test` and the command line, so it uses nothing that an old Node lacks.
const LEAST_MAJOR = 26;

if (Number(process.versions.node.split('.')[0]) < LEAST_MAJOR) {
  console.error(`render-router needs Node ${LEAST_MAJOR} or later, and this is Node ${process.versions.node}.`);
  process.exit(1);
}

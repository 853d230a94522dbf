'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { testExamples } = require('./support/examples');
const { ROOT } = require('./support/fakes');

// The examples of databases.md need a server, so tests/databases/node runs them.
const pages = fs.readdirSync(path.join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
testExamples([
  'README.md',
  ...pages.filter((it) => it !== 'databases.md').map((it) => `docs/${it}`),
]);

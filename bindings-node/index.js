'use strict';
// A reload finds the first load here, so each worker has one singleton and one set of error classes.
const key = Symbol.for(`millpond@${require('../package.json').version}`);

if (key in globalThis) {
  module.exports = globalThis[key];
} else {
  // In this form, and last, so that `import` can find the names.
  module.exports = { ...require('./lib/api.js') };
  Object.defineProperty(globalThis, key, { value: module.exports });
}

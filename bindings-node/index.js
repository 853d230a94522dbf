'use strict';
// A reload finds the first load here, so each worker has one singleton and one set of error classes.
const key = Symbol.for(`millpond@${require('../package.json').version}`);

if (key in globalThis) {
  module.exports = globalThis[key];
} else {
  try {
    // In this form, and last, so that `import` can find the names.
    module.exports = { ...require('./lib/api.js') };
  } catch (cause) {
    // A bundler's stand-in for `module` has no file.
    if (module.filename) throw cause;
    const message =
      'millpond has a native binary, so it cannot be bundled. Mark it as external (for esbuild, ' +
      '--external:millpond), and install it where the bundle runs';
    throw Object.assign(new Error(message, { cause }), { code: 'ERR_MILLPOND_NO_BINARY' });
  }
  Object.defineProperty(globalThis, key, { value: module.exports });
}

'use strict';
// Preloaded, this makes `require('pg')` give the copy that is installed under MILLPOND_PG_PREFIX.
const paths = [process.env.MILLPOND_PG_PREFIX];

for (const name of ['pg', 'pg/package.json']) {
  const other = require.resolve(name, { paths });
  require(other);
  require.cache[require.resolve(name)] = require.cache[other];
}

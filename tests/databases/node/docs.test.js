'use strict';
require('./server');
require('../../../bindings-node/test/support/examples').testExamples(['docs/databases.md']);

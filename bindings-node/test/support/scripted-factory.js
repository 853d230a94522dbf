'use strict';
// The fake factory of tests/scenarios/README.md.
const assert = require('node:assert/strict');
const { PermanentError } = require('millpond');
const { gate, sleep } = require('./fakes');

class ScriptedFactory {
  counters = { live: 0, peak_live: 0, peak_creating: 0 };
  /** Hooks cannot fail a test by throwing, so what they see go wrong is kept here. */
  violations = [];
  #held = new Set();
  #destroyed = new Set();
  #scripts = { create: ['ok'], destroy: ['ok'] };
  #creating = 0;
  #hang = gate();

  script(hook, behaviours) {
    for (const behaviour of behaviours)
      assert.match(behaviour, /^(ok|fail|permanent|refuse|slow|hang)$/);
    this.#scripts[hook] = behaviours;
  }

  heal() {
    for (const hook in this.#scripts) this.#scripts[hook] = ['ok'];
    this.lift();
  }

  lift() {
    this.#hang.open();
    this.#hang = gate();
  }

  hold(resource) {
    if (this.#held.has(resource)) this.violations.push(`${resource} was lent twice at once`);
    if (this.#destroyed.has(resource)) this.violations.push(`${resource} was lent destroyed`);
    this.#held.add(resource);
  }

  letGo(resource) {
    this.#held.delete(resource);
  }

  hooks() {
    const all = {
      create: () => this.#create(),
      destroy: (resource) => this.#destroy(resource),
      validate: () => this.#play('validate'),
      reset: () => this.#play('reset'),
      is_broken: () => this.#next('is_broken') === 'refuse',
    };
    const given = Object.keys(this.#scripts).map((hook) => [camel(hook), all[hook]]);
    // The error of `scope error` is one that a reset mends.
    const keepOn = this.#scripts.reset && (() => true);
    return { ...Object.fromEntries(given), keepOn, onEvent: (event) => this.#note(event) };
  }

  #note({ kind, reason, hook }) {
    this.#count(`event.${kind}`);
    if (reason ?? hook) this.#count(`event.${kind}.${reason ?? hook}`);
  }

  #count(name) {
    return (this.counters[name] = (this.counters[name] ?? 0) + 1);
  }

  #next(hook) {
    this.#count(`calls.${hook}`);
    const script = this.#scripts[hook];
    const behaviour = script.length > 1 ? script.shift() : script[0];
    if (behaviour === 'fail') throw new Error('boom');
    if (behaviour === 'permanent') throw new PermanentError(new Error('boom'));
    return behaviour;
  }

  async #play(hook) {
    const behaviour = this.#next(hook);
    if (behaviour === 'slow') await sleep(50);
    if (behaviour === 'hang') await this.#hang.opened;
    return behaviour !== 'refuse';
  }

  async #create() {
    const { counters } = this;
    const resource = (counters['calls.create'] ?? 0) + 1;
    counters.peak_live = Math.max(counters.peak_live, ++counters.live);
    counters.peak_creating = Math.max(counters.peak_creating, ++this.#creating);
    try {
      await this.#play('create');
      return resource;
    } catch (error) {
      counters.live--;
      throw error;
    } finally {
      this.#creating--;
    }
  }

  async #destroy(resource) {
    if (this.#held.has(resource)) this.violations.push(`${resource} was destroyed while held`);
    if (this.#destroyed.has(resource)) this.violations.push(`${resource} was destroyed twice`);
    this.#destroyed.add(resource);
    await this.#play('destroy').finally(() => this.counters.live--);
  }
}

function camel(name) {
  return name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
}

module.exports = { ScriptedFactory, camel };

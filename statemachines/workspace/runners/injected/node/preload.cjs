// Runs as each of a check's Node processes starts, and attaches the reporter that suits it.
"use strict";
const { ChildProcess } = require("child_process");
const path = require("path");
const { isMainThread } = require("worker_threads");
const job = require("./job.cjs");

const UNKNOWN_RUNNERS = /^(_?mocha|ava|tap|tape|jasmine|uvu|qunit|karma|playwright|cypress|lab)$/;

/** Yarn puts a `node` of its own first on PATH, ahead of the shim that restores NODE_OPTIONS. */
function keepShimsFirst() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const restore = (pair) => (pair.startsWith("PATH=") ? `PATH=${job.withShims(pair.slice(5))}` : pair);
    return spawn.call(this, { ...options, envPairs: options.envPairs.map(restore) });
  };
}

/** pnpm stops at the first member of a workspace whose script fails. */
function testEveryMember() {
  const words = process.argv.slice(2);
  const isRecursive = words.some((word) => /^(-r|--recursive|-F|--filter(=.*)?)$/.test(word));
  if (isRecursive && words.some((word) => /^test(:|$)/.test(word))) process.argv.splice(2, 0, "--no-bail");
}

if (isMainThread) {
  const program = path.parse(process.argv[1] || "").name;
  if (process.execArgv.includes("--test")) require("./for_node_test.cjs").restartWithReporter();
  else if (program === "vitest") require("./for_vitest.cjs").attach();
  else if (UNKNOWN_RUNNERS.test(program)) job.withdraw();
  else {
    process.env.PATH = job.withShims(process.env.PATH);
    if (program.startsWith("yarn")) keepShimsFirst();
    if (program === "pnpm") testEveryMember();
    require("./for_jest.cjs").attachWhenLoaded();
  }
}

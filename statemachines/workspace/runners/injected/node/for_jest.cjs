// A Jest reporter. It joins those that the project configured, whichever program loads Jest.
"use strict";
const Module = require("module");
const job = require("./job.cjs");
const Report = require("./report.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };

/** The outermost run in this process. */
let run;

module.exports = class Reporter {
  onRunStart() {
    run.began = true;
  }

  onTestResult({ path, context }, result) {
    const tests = result.testResults.map(({ ancestorTitles, title, status, location, failing }) => ({
      titles: [...ancestorTitles, title],
      outcome: failing && status === "passed" ? "skipped" : OUTCOMES[status] || "skipped",
      place: location && `${location.line}:${location.column}`,
    }));
    const { displayName = "" } = context.config;
    run.report.noteFile(path, tests, displayName.name || displayName);
    if (result.testExecError) run.report.noteUnloaded(path);
  }

  onRunComplete(_, { runExecError }) {
    if (runExecError) run.report.noteUnloaded();
    run.report.finish();
  }

  getLastError() {}

  static attachWhenLoaded() {
    const load = Module._load;
    Module._load = function (request, parent) {
      const loaded = load.apply(this, arguments);
      if (request === "@jest/core") countFiles(loaded.SearchSource);
      if (request === "@jest/reporters") hearObjections(loaded.BaseReporter);
      const byCore = request === "jest-config" && /@jest[/+]core/.test(parent.filename);
      return byCore ? { ...loaded, readConfigs: configuring(loaded.readConfigs) } : loaded;
    };
  }
};

function configuring(readConfigs) {
  return (argv, ...rest) => {
    if (run || argv.listTests || argv.showConfig || argv.clearCache) return readConfigs(argv, ...rest);
    begin();
    Object.assign(argv, { watch: false, watchAll: false, testLocationInResults: true });
    const configs = readConfigs(argv, ...rest);
    return configs.then ? configs.then(withReporter) : withReporter(configs);
  };
}

function withReporter(configs) {
  const reporters = [...(configs.globalConfig.reporters || [["default", {}]]), [__filename, {}]];
  return { ...configs, globalConfig: Object.freeze({ ...configs.globalConfig, reporters, bail: 0 }) };
}

function begin() {
  job.withdraw();
  run = { report: new Report("jest"), began: false, files: undefined };
  process.on("exit", (code) => {
    if (run.began) return;
    if (run.files === 0) run.report.finish();
    else if (code) run.report.endEarly(code);
  });
}

/** This is how a coverage threshold fails the run. */
function hearObjections({ prototype }) {
  const { _setError } = prototype;
  prototype._setError = function (error) {
    if (run) run.report.noteObjection();
    return _setError.call(this, error);
  };
}

/** Jest tells no reporter when it finds no tests. */
function countFiles({ prototype }) {
  const { getTestPaths } = prototype;
  prototype.getTestPaths = async function (...search) {
    const found = await getTestPaths.apply(this, search);
    if (run) run.files = (run.files || 0) + found.tests.length;
    return found;
  };
}

// Reads Vitest's own state after its run. A `--reporter` would replace those that the project configured.
"use strict";
const Module = require("module");
const { pathToFileURL } = require("url");
const job = require("./job.cjs");
const Report = require("./report.cjs");

const OUTCOMES = { pass: "passed", fail: "failed" };
const WATCHING = /^(watch|dev|-w|--watch(=true)?)$/;

exports.attach = () => {
  job.withdraw();
  const words = process.argv.slice(2).filter((word) => !WATCHING.test(word));
  if (!words.includes("run") && !words.includes("--run")) words.push("--run");
  process.argv.splice(2, Infinity, ...words);
  if (!Module.register) return;
  process.once("statemachines:vitest", listen);
  Module.register("./vitest_loader.mjs", pathToFileURL(__filename));
};

function listen({ prototype }) {
  const report = new Report("vitest");
  const endEarly = (code) => report.endEarly(code);
  process.on("exit", endEarly);
  hearObjections(prototype, report);
  const { start } = prototype;
  prototype.start = async function (...filters) {
    prototype.start = start;
    process.off("exit", endEarly);
    for (const { config } of [this, ...this.projects]) config.bail = 0;
    this.config.coverage.reportOnFailure = true; // or a failed test would switch the thresholds off
    const { printNoTestFound } = this.logger;
    this.logger.printNoTestFound = function (...details) {
      report.finish(); // older versions exit at once
      return printNoTestFound.apply(this, details);
    };
    try {
      return await start.apply(this, filters);
    } catch (error) {
      if (error.code !== "VITEST_FILES_NOT_FOUND") report.noteUnloaded();
      throw error;
    } finally {
      describe(this, report);
    }
  };
}

/** A coverage threshold fails the run by setting the exit code, which a failed test may have set already. */
function hearObjections(prototype, report) {
  const { reportCoverage } = prototype;
  prototype.reportCoverage = async function (...coverage) {
    const { exitCode } = process;
    process.exitCode = 0;
    try {
      return await reportCoverage.apply(this, coverage);
    } finally {
      if (process.exitCode) report.noteObjection();
      else process.exitCode = exitCode;
    }
  };
}

function describe({ state, config }, report) {
  for (const file of state.getFiles()) {
    const tests = [];
    let broken = !file.result && file.mode === "run";
    const visit = (task, titles) => {
      if (!task.tasks) return tests.push({ titles, outcome: outcomeOf(task), place: task.each && task.suite });
      if (task.result && task.result.errors && task.result.errors.length) broken = true;
      for (const child of task.tasks) visit(child, [...titles, child.name]);
    };
    visit(file, []);
    report.noteFile(file.filepath, tests, file.projectName);
    if (broken) report.noteUnloaded(file.filepath);
  }
  if (state.getUnhandledErrors().length && !config.dangerouslyIgnoreUnhandledErrors) report.noteUnloaded();
  report.finish();
}

function outcomeOf({ result = {}, fails }) {
  if (result.state === "run") return "failed";
  return fails && result.state === "pass" ? "skipped" : OUTCOMES[result.state] || "skipped";
}

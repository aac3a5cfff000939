// A reporter for `node --test`, which takes reporters only as it starts.
"use strict";
const { spawnSync } = require("child_process");
const { existsSync } = require("fs");
const path = require("path");
const { Transform } = require("stream");
const { fileURLToPath } = require("url");
const job = require("./job.cjs");
const Report = require("./report.cjs");

module.exports = class Reporter extends Transform {
  constructor() {
    super({ writableObjectMode: true });
    this.report = new Report("node");
    this.files = new Map();
    this.titles = [];
  }

  _transform({ type, data }, _, done) {
    if (type === "test:start") this.titles.splice(data.nesting, Infinity, data.name);
    if (type === "test:pass") this.noteEnding(data, "passed");
    if (type === "test:fail") this.noteEnding(data, "failed");
    if (type === "test:coverage" && fallsShort(data.summary)) this.report.noteObjection();
    // The plan of the whole run, since --test-force-exit does not wait for the end of the stream.
    if (type === "test:plan" && data.nesting === 0 && !data.file) this.finish();
    done();
  }

  _flush(done) {
    this.finish();
    done();
  }

  noteEnding({ name, nesting, details, line, column, skip, todo, expectFailure, ...data }, ending) {
    const file = asPath(data.file || (existsSync(name) ? name : "."));
    const outcome = skip || todo || expectFailure ? "skipped" : ending;
    const isFile = nesting === 0 && path.resolve(name) === file;
    if (outcome === "failed" && (isFile || details.type === "suite")) {
      if (details.error.failureType !== "subtestsFailed") this.report.noteUnloaded(file);
    } else if (details.type !== "suite" || outcome === "skipped") {
      const titles = isFile ? [] : [...this.titles.slice(0, nesting), name];
      if (!this.files.has(file)) this.files.set(file, []);
      this.files.get(file).push({ titles, outcome, place: line && `${line}:${column}` });
    }
  }

  finish() {
    for (const [file, tests] of this.files) this.report.noteFile(file, tests);
    this.files.clear();
    this.report.finish();
  }
};

const fallsShort = ({ totals, thresholds = {} }) =>
  totals.coveredLinePercent < thresholds.line ||
  totals.coveredBranchPercent < thresholds.branch ||
  totals.coveredFunctionPercent < thresholds.function;

const asPath = (file) => (file.startsWith("file:") ? fileURLToPath(file) : path.resolve(file));

module.exports.restartWithReporter = () => {
  job.withdraw();
  if (!process.allowedNodeEnvironmentFlags.has("--test-reporter")) return;
  const options = process.execArgv.filter((option) => option !== "--watch");
  const given = [...options, ...(process.env.NODE_OPTIONS || "").split(" ")].map((option) => option.split("=")[0]);
  const usual = parseInt(process.versions.node) < 23 ? "tap" : "spec";
  if (!given.includes("--test-reporter")) options.push(`--test-reporter=${usual}`);
  if (!given.includes("--test-reporter-destination")) options.push("--test-reporter-destination=stdout");
  const unread = path.join(job.reports, "node.out"); // newer versions sync it, which fails on /dev/null
  options.push(`--test-reporter=${__filename}`, `--test-reporter-destination=${unread}`);
  if (!given.includes("--test-force-exit")) options.push(`--require=${path.join(__dirname, "early_exit.cjs")}`);
  const { status, signal } = spawnSync(process.execPath, [...options, ...process.argv.slice(1)], { stdio: "inherit" });
  if (signal) process.kill(process.pid, signal);
  process.exit(status);
};

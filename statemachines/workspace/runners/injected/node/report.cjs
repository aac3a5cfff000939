// Writes the format that report.py describes.
"use strict";
const { appendFileSync, existsSync, unlinkSync, writeFileSync } = require("fs");
const path = require("path");
const job = require("./job.cjs");

const VARYING = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d[\d:.T-]{2,}\d/gi;

// A title may hold half of a surrogate pair, which UTF-8 cannot.
const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
const line = (entry) => `${JSON.stringify(entry, wellFormed)}\n`;

/** After the runner's own listeners, one of which may set the code. */
function exitWithZero(unless) {
  const { emit } = process;
  process.emit = function (event) {
    const heard = emit.apply(this, arguments);
    if (event === "exit" && !unless()) process.exitCode = 0;
    return heard;
  };
}

module.exports = class Report {
  constructor(runner) {
    this.cases = [];
    this.path = path.join(job.reports, `${runner}-${Date.now()}-${process.pid}-${process.hrtime()[1]}.report`);
    writeFileSync(this.path, "");
  }

  /** Each test has `titles` and `outcome`. Those that share a `place` were generated there. */
  noteFile(absolute, tests, project = "") {
    const file = job.fromCheckout(absolute);
    const spell = (titles) => [project ? `[${project}] ${file}` : file, ...titles].join(" > ");
    const places = new Map();
    for (const { place } of tests) places.set(place, (places.get(place) || 0) + 1);
    const seen = new Map();
    const rows = tests.map(({ titles, outcome, place }) => {
      const id = spell(titles);
      seen.set(id, (seen.get(id) || 0) + 1);
      const stable = place && places.get(place) > 1 ? [...titles.slice(0, -1), "*"] : titles;
      const unique = seen.get(id) > 1 ? `${id} #${seen.get(id)}` : id;
      return [unique, outcome, spell(stable.map((title) => title.replace(VARYING, "*"))), file, file];
    });
    this.note(rows);
  }

  /** Without a file, it is the whole run that failed. */
  noteUnloaded(absolute) {
    const suite = absolute ? job.fromCheckout(absolute) : ".";
    this.note([[suite, "unloaded", suite, suite, absolute ? suite : ""]]);
  }

  note(cases) {
    for (const row of cases) this.cases.push(row);
    appendFileSync(this.path, line({ cases }));
  }

  /** The runner fails for more than its tests, as when coverage falls short. It may say so after they have ended. */
  noteObjection() {
    this.objected = true;
    if (this.finished) this.finish();
  }

  finish() {
    this.finished = true;
    writeFileSync(this.path, line({ cases: this.cases, finished: true, objected: this.objected }));
    const failed = this.cases.some(([, outcome]) => outcome === "failed" || outcome === "unloaded");
    if (failed && existsSync(path.join(job.reports, "tolerating"))) exitWithZero(() => this.objected);
  }

  /** For a runner that exits before any test: it either could not load the project, or was not asked to test. */
  endEarly(exitCode) {
    if (!exitCode) return unlinkSync(this.path);
    this.noteUnloaded();
    this.finish();
  }
};

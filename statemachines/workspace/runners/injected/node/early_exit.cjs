// `node --test` passes a file whose process exits with 0 in mid-run. Loaded into that process, this notices.
"use strict";
const { readFileSync } = require("fs");
const { isMainThread } = require("worker_threads");
const Report = require("./report.cjs");

if (isMainThread && process.env.NODE_TEST_CONTEXT && !process.execArgv.includes("--test")) {
  process.execArgv = process.execArgv.filter((option) => !option.endsWith(__filename)); // `fork` passes these on
  const file = process.argv[1];
  // A plain script is one test, and may end as it likes.
  if (readFileSync(file, "utf8").includes("node:test")) {
    const { reallyExit } = process;
    process.reallyExit = (code) => {
      if (!code) {
        const report = new Report("node");
        report.noteUnloaded(file);
        report.finish();
      }
      reallyExit.call(process, code);
    };
  }
}

// What a reporter knows of the check that it is in, and how it keeps that from the tests.
"use strict";
const fs = require("fs");
const path = require("path");

const injected = path.dirname(__dirname);
const shims = path.join(injected, "bin");
const preload = `--require ${JSON.stringify(path.join(__dirname, "preload.cjs"))}`;
const checkout = fs.readFileSync(path.join(injected, "checkout"), "utf8");

const others = (folders = "") => folders.split(":").filter((folder) => !folder.startsWith(injected)).join(":");

exports.reports = path.dirname(injected);

exports.fromCheckout = (file) => path.relative(checkout, file) || ".";

exports.withShims = (folders) => `${shims}:${others(folders)}`;

/** Take the reporters out of the environment, so that a test's own runs are silent. */
exports.withdraw = () => {
  const { PATH, PYTHONPATH, NODE_OPTIONS = "" } = process.env;
  const rest = { PATH: others(PATH), PYTHONPATH: others(PYTHONPATH), NODE_OPTIONS: NODE_OPTIONS.replace(preload, "") };
  for (const [name, value] of Object.entries(rest)) {
    if (value.trim()) process.env[name] = value.trim();
    else delete process.env[name];
  }
};

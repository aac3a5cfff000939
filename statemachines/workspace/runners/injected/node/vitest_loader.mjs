// Vitest does not export its main class, so this hands it over as its module loads.
const DEFINITION = /^(class Vitest |(var|let|const) Vitest = class)/m;

export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (loaded.format !== "module" || !url.includes("/vitest/dist/")) return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!DEFINITION.test(source)) return loaded;
  return { ...loaded, source: `${source}\n;process.emit("statemachines:vitest", Vitest);` };
}

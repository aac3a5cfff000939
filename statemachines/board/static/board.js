// The server makes every page. This keeps the open one current, and copies commands.

const POLL_MS = 250;
const HIDDEN_POLL_MS = 2000;
const SILENCE_MS = 3000;
const TIMEOUT_MS = 30000;
const PATHS = new Set(["FILE", "PATH", "PLAN"]);

const page = document.getElementById("page");
const search = document.getElementById("search");
const project = document.querySelector(".home strong");
const connection = document.getElementById("connection");

let version = "";
let latest = 0;
let centred = null;

async function refresh() {
  const mine = ++latest;
  const silence = setTimeout(() => report("lost", "Not answering…"), SILENCE_MS);
  try {
    const options = { headers: { "If-None-Match": version }, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const reply = await fetch(location.href, options);
    const text = await reply.text();
    if (mine !== latest) return;
    if (reply.status === 403) return lockOut(text);
    if (reply.status !== 304) {
      show(new DOMParser().parseFromString(text, "text/html"));
      version = reply.headers.get("ETag") ?? "";
    }
    report("live", "Live");
  } catch {
    version = "";
    report("lost", "Reconnecting…");
  } finally {
    clearTimeout(silence);
  }
}

function show(fresh) {
  const leftBehind = new Set(logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 8));
  morph(page, fresh.getElementById("page"));
  logs().filter((log) => !leftBehind.has(log)).forEach(showEnd);
  page.querySelectorAll(".command").forEach(awaitFields);
  showCurrentState();
  document.title = fresh.title;
  project.textContent = fresh.querySelector(".home strong").textContent;
}

// Whoever has lost the right to see the board keeps nothing of it.
function lockOut(objection) {
  version = project.textContent = "";
  document.title = "statemachines";
  page.textContent = objection;
  report("locked", "Open the board's new address");
}

function report(state, words) {
  document.body.dataset.connection = state;
  if (connection.textContent !== words) connection.textContent = words;
}

// A log opens at its end, and follows it until the reader scrolls back.
function logs(within = page) {
  return [...within.querySelectorAll("[open] > .log")];
}

function showEnd(log) {
  log.scrollTop = log.scrollHeight;
}

function awaitFields(command) {
  command.querySelector("button").disabled = [...command.querySelectorAll("input")].some((field) => !field.value.trim());
}

function commandLine(command) {
  return [...command.querySelector("code").children].map(wordOf).join(" ");
}

// What is typed in a field reaches the program as one word, whatever a shell would make of it.
function wordOf(part) {
  const field = part.querySelector("input");
  if (!field) return part.textContent;
  const typed = field.value.trim();
  if ("words" in field.dataset) return typed;
  return PATHS.has(field.placeholder) && typed.startsWith("~/") ? `~/${quoted(typed.slice(2))}` : quoted(typed);
}

function quoted(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

// On a narrow window the lifecycle scrolls sideways.
function showCurrentState() {
  const current = page.querySelector(".picture .current");
  if (!current || current === centred) return;
  centred = current;
  const [state, picture] = [current, current.closest(".picture")].map((each) => each.getBoundingClientRect());
  current.closest(".picture").scrollLeft += state.x + state.width / 2 - picture.x - picture.width / 2;
}

// Changing only what differs keeps the focus, the selection, the scrolling and whatever has been unfolded.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = Map.groupBy(old.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(identity(child))?.shift();
    if (match) morph(match, child);
    else if (child.matches?.(".card, .call")) child.classList.add("arrived");
    return match ?? child;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  children.forEach((child, position) => {
    if (old.childNodes[position] !== child) old.insertBefore(child, old.childNodes[position] ?? null);
  });
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;
}

function reload() {
  version = "";
  return refresh();
}

search.addEventListener("input", () => {
  const address = new URL(location.href);
  if (address.pathname === "/show") return; // there, Enter leads to the results
  address.searchParams.set("q", search.value);
  address.searchParams.delete("skip");
  address.hash = "";
  history.replaceState(null, "", address);
  scrollTo(0, 0);
  reload();
});

// Back and Forward change the address, but may leave the box as it was.
function followAddress() {
  search.value = new URLSearchParams(location.search).get("q") ?? "";
  reload();
}

addEventListener("popstate", followAddress);
addEventListener("pageshow", (event) => event.persisted && followAddress());

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

page.addEventListener("toggle", ({ target }) => logs(target).forEach(showEnd), { capture: true });

page.addEventListener("input", ({ target }) => awaitFields(target.closest(".command")));

page.addEventListener("click", async ({ target }) => {
  if (!target.matches(".command button")) return;
  await navigator.clipboard.writeText(commandLine(target.closest(".command")));
  target.animate({ "--copied": ["visible", "visible"] }, 1500); // an attribute would not outlast the next morph
});

logs().forEach(showEnd);
showCurrentState();

for (;;) {
  await new Promise((wake) => setTimeout(wake, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
  await refresh();
}

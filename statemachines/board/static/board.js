// The server makes every page. This keeps the open one current, and copies commands.

const POLL_MS = 250;
const HIDDEN_POLL_MS = 2000;
const TIMEOUT_MS = 30000;

const page = document.getElementById("page");
const search = document.getElementById("search");
const connection = document.getElementById("connection");

let version = "";
let latest = 0;
let centred = null;

async function refresh() {
  const mine = ++latest;
  try {
    const options = { headers: { "If-None-Match": version }, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const reply = await fetch(location.href, options);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (mine !== latest) return;
    if (reply.status === 403) return report("lost", "Open the board's new address");
    if (reply.status !== 304) {
      morph(page, fresh.getElementById("page"));
      showCurrentState();
      document.title = fresh.title;
      version = reply.headers.get("ETag") ?? "";
    }
    report("live", "Live");
  } catch {
    version = "";
    report("lost", "Reconnecting…");
  }
}

function report(state, words) {
  document.body.dataset.connection = state;
  if (connection.textContent !== words) connection.textContent = words;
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

search.addEventListener("input", () => {
  const address = new URL(location.href);
  if (address.pathname === "/show") return; // there, Enter leads to the results
  address.searchParams.set("q", search.value);
  address.searchParams.delete("skip");
  history.replaceState(null, "", address);
  version = "";
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

page.addEventListener("click", async ({ target }) => {
  if (!target.matches(".command button")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.animate({ "--copied": ["visible", "visible"] }, 1500); // an attribute would not outlast the next morph
});

for (;;) {
  await new Promise((wake) => setTimeout(wake, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
  await refresh();
}

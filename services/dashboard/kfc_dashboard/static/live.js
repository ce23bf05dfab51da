// Asks for the page again and again, and changes only what differs: focus, scrolling and open steps stay as they are.
const PAUSE_MS = 1500;
const TIMEOUT_MS = 40_000;

const main = document.getElementById("main");
const connection = document.getElementById("connection");
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

function localize(page) {
  for (const time of page.querySelectorAll("time")) time.textContent = clock.format(new Date(time.dateTime));
}

// Unlike DOMParser, this takes no string, which the content security policy would refuse.
function ask() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.origin + location.pathname + location.search);
    request.setRequestHeader("If-None-Match", `"${main.dataset.version}"`);
    request.responseType = "document";
    request.timeout = TIMEOUT_MS;
    request.onloadend = () => resolve(request);
    request.send();
  });
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.hasAttribute?.("data-keep")) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  updateChildren(shown, fresh);
}

function updateChildren(shown, fresh) {
  let next = shown.firstChild;
  const dropUntil = (end) => {
    while (next !== end) {
      const dropped = next;
      next = next.nextSibling;
      dropped.remove();
    }
  };
  for (const wanted of [...fresh.childNodes]) {
    let match = next;
    while (wanted.id && match && match.id !== wanted.id) match = match.nextSibling;
    if (match?.nodeName === wanted.nodeName && match.id === wanted.id) {
      dropUntil(match);
      update(match, wanted);
      next = match.nextSibling;
    } else {
      shown.insertBefore(wanted, next);
    }
  }
  dropUntil(null);
}

async function refresh() {
  const { status, response } = await ask();
  connection.textContent = connection.className = status === 200 || status === 304 ? "live" : "offline";
  if (status !== 200) return;
  // An outage's page may stand in for a download, which is no document.
  if (!response) return delete main.dataset.version;
  localize(response);
  document.title = response.title;
  for (const region of document.querySelectorAll("[data-live]")) update(region, response.getElementById(region.id));
}

localize(document);
while (main.dataset.version) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}

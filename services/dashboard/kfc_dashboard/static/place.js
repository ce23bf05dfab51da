// Back and Reload return to the same place. A browser restores neither open steps nor focus, and so scrolls amiss too.
const form = document.getElementById("filters");

function locate(element) {
  const anchor = element.closest("[id]");
  return [anchor?.id, [...(anchor?.querySelectorAll("*") ?? [])].indexOf(element)];
}

function find([id, index]) {
  const anchor = document.getElementById(id);
  return index < 0 ? anchor : anchor?.querySelectorAll("*")[index];
}

function remember() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const place = {
    open: all("details[open]").map(locate),
    scrolled: all("pre").filter((pre) => pre.checkVisibility() && pre.scrollTop).map((pre) => [locate(pre), pre.scrollTop]),
    focus: locate(document.activeElement),
    top: scrollY,
  };
  sessionStorage.setItem(location.href, JSON.stringify(place));
}

function restore({ open, scrolled, focus, top }) {
  for (const each of open) find(each)?.setAttribute("open", "");
  for (const [each, by] of scrolled) find(each)?.scrollTo(0, by);
  // In the search box, the keys would type.
  if (!form?.contains(find(focus))) find(focus)?.focus({ preventScroll: true });
  scrollTo(0, top);
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  const details = target?.closest("details");
  if (!details) return;
  details.open = true;
  details.firstElementChild.focus({ preventScroll: true });
  target.scrollIntoView();
}

addEventListener("pagehide", remember);
addEventListener("hashchange", reveal);
// A page that the browser kept whole has the boxes as they were left, which is with the next page's filter.
addEventListener("pageshow", ({ persisted }) => persisted && form?.reset());

const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
const place = isReturn && JSON.parse(sessionStorage.getItem(location.href));
if (place) restore(place);
else reveal();

// Keeps a page current: fetches it again, and swaps each part marked `data-live` that has changed.
// The body's `data-refresh` says after how many seconds. Every page also works without this.
"use strict";

const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let timer;

function isInUse(part) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && selection.containsNode(part, true);
  const fields = [...part.querySelectorAll("input[type=text]")];
  const isTyping = fields.some((field) => field === document.activeElement || field.value !== field.defaultValue);
  return hasSelection || isTyping;
}

function swap(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  shown.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((box, position) => box.scrollTo(...(scrolled[position] ?? [0, 0])));
  // The focus never passes to another button: the next key would answer what the user has not read.
  if (focused && !focused.form) {
    const isSame = (other) => other.href === focused.href && other.ariaLabel === focused.ariaLabel;
    [...part.querySelectorAll(focused.href ? "a" : "[tabindex]")].find(isSame)?.focus({ preventScroll: true });
  }
}

function take(page) {
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== shown.get(part.id) && !(fresh.children.length && isInUse(part))) {
      swap(part, fresh);
    }
  }
}

async function refresh() {
  let isCurrent = false;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    if (response.redirected || [403, 404].includes(response.status)) {
      return location.reload(); // The session has ended, or what the page showed is gone.
    }
    if (response.ok) {
      take(new DOMParser().parseFromString(await response.text(), "text/html"));
      isCurrent = true;
    }
  } catch {
    // The notice below says so, and the next try may succeed.
  }
  document.getElementById("offline").hidden = isCurrent;
  schedule();
}

function schedule(seconds = Number(document.body.dataset.refresh)) {
  clearTimeout(timer);
  if (seconds && !document.hidden) timer = setTimeout(refresh, 1000 * seconds);
}

document.addEventListener("visibilitychange", () => schedule(Number(document.body.dataset.refresh) && 0.1));
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
schedule();

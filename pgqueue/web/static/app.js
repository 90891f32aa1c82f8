// Refreshing, selecting, a shortcut, and a guard against double clicks. Pages work without it.
"use strict";

const REFRESH_MS = 5000;
const GIVE_UP_MS = 30000;
// A page that is held or frozen says how old it is after this long.
const OLD_MS = 60000;
// A warning takes longer to read than a confirmation.
const FLASH_MS = { good: REFRESH_MS, warn: 3 * REFRESH_MS };
// Rows must not move under a pointer that is on its way to one of them.
const AIMING_MS = 700;
const CONTROLS = "main :is(a, button, summary, pre, .scroll), #sections a";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const live = byId("live");
// A form that was refused comes back filled in, so its fields look as if nobody had typed in them.
const refilled = byId("refusal")
  ? all("main form[method=post] input:not([type=hidden], [type=checkbox])")
  : [];
let shownAt = new Date();
let aimedAt = 0;
let problem = "";
// Whether a refresh has failed since the content was last replaced.
let isStale = false;
let timer;

function showSelection() {
  if (!byId("pick-all")) return;
  const boxes = all("td.pick input");
  const count = boxes.filter((box) => box.checked).length;
  byId("picked").textContent = `${count} selected`;
  byId("pick-all").checked = count === boxes.length;
  byId("pick-all").indeterminate = count > 0 && count < boxes.length;
  for (const button of all(".toolbar button")) button.disabled = count === 0;
}

// A refresh must not take away what someone is typing, has selected or has just sent.
function isInUse() {
  const edited = (field) =>
    field.type === "checkbox"
      ? field.checked !== field.defaultChecked
      : field.value !== field.defaultValue;
  return (
    document.activeElement.matches("main :is(input, select, textarea)") ||
    all("main :is(input, textarea)").some(edited) ||
    refilled.some((field) => field.isConnected && field.value) ||
    all("main select option").some((option) => option.selected !== option.defaultSelected) ||
    all("form[aria-busy], main :active").length > 0 ||
    !getSelection().isCollapsed
  );
}

function showStatus() {
  const status = live.ariaPressed !== "true" ? "Frozen" : isInUse() ? "Held" : "Live";
  live.textContent = live.dataset.status = isStale ? "Stale" : status;
  const isOld = isStale || (status !== "Live" && Date.now() - shownAt > OLD_MS);
  const cause =
    problem ||
    { Frozen: "Refreshing is off", Held: "This page waits while you type or select" }[status] ||
    "This page is about to refresh";
  const since = `What you see is from ${shownAt.toISOString().slice(11, 19)} UTC.`;
  const warning = isOld ? `${cause}. ${since}` : "";
  if (byId("stale").textContent !== warning) byId("stale").textContent = warning;
  byId("stale").className = `callout ${isStale ? "bad" : "warn"}`;
  byId("stale").hidden = !isOld;
  byId("main").classList.toggle("stale", isStale);
}

// The controls that do what this one does. Its place among them finds it again in a new page.
function twinsOf(control) {
  const purpose = (element) =>
    JSON.stringify([
      element.tagName,
      element.getAttribute("href") ?? element.closest("details")?.id ?? element.value,
      element.form && [...new FormData(element.form)].filter(([name]) => name !== "action"),
      element.closest("tr")?.querySelector(".name")?.textContent,
    ]);
  const wanted = purpose(control);
  return () => all(CONTROLS).filter((element) => purpose(element) === wanted);
}

function replaceContent(page) {
  const scrollers = "main pre, main .scroll";
  const scrolled = all(scrollers).map((element) => [element.scrollLeft, element.scrollTop]);
  const focused = document.activeElement;
  const twins = focused.matches(CONTROLS) && twinsOf(focused);
  const place = twins && twins().indexOf(focused);
  for (const details of all("details[id]")) {
    page.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  // The reason for a refusal stays until the operator moves on.
  const refusal = byId("refusal");
  for (const id of ["main", "sections"]) {
    byId(id).replaceChildren(...page.getElementById(id).childNodes);
  }
  if (refusal) byId("main").prepend(refusal);
  // An error page may give way to a question or a form, which must never change by itself.
  if (!page.getElementById("live")) live.remove();
  document.title = page.title;
  shownAt = new Date();
  isStale = false;
  all(scrollers).forEach((element, n) => element.scrollTo(...(scrolled[n] ?? [0, 0])));
  if (twins) (twins()[place] ?? byId("main")).focus({ preventScroll: true });
  showSelection();
}

// Returns what is wrong, if anything is. A page in use is fetched too, so that it can warn.
async function load() {
  const response = await fetch(byId("refusal") ? live.dataset.page : location.href, {
    headers: { "Pgqueue-Refresh": "1" },
    redirect: "manual",
    signal: AbortSignal.timeout(GIVE_UP_MS),
  });
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) {
    return "You are no longer signed in";
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isOurs = page.getElementById("sections");
  const isGone = response.status === 404;
  if (!isOurs) return "The dashboard does not answer";
  if (!response.ok && !isGone) return page.querySelector("h1").textContent;
  const isFree = live.ariaPressed === "true" && !isInUse() && Date.now() - aimedAt > AIMING_MS;
  if (isFree || isGone) replaceContent(page);
  return "";
}

async function refresh() {
  clearTimeout(timer);
  if (!live.isConnected) return;
  if (live.ariaPressed === "true" && !document.hidden) {
    const slow = setTimeout(() => {
      problem ||= "The dashboard is slow to answer";
      isStale = true;
      showStatus();
    }, REFRESH_MS);
    problem = await load().catch(() => "The dashboard does not answer");
    isStale ||= Boolean(problem);
    clearTimeout(slow);
  }
  showStatus();
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

if (live) {
  live.ariaPressed = sessionStorage.getItem("pgqueue-live") ?? "true";
  live.hidden = false;
  live.addEventListener("click", () => {
    // A click on "Stale" asks for another try, and so must not stop the tries.
    live.ariaPressed = String(isStale || live.ariaPressed !== "true");
    sessionStorage.setItem("pgqueue-live", live.ariaPressed);
    showStatus();
    if (isStale) refresh();
  });
  document.addEventListener("visibilitychange", refresh);
  document.addEventListener("pointermove", ({ target }) => {
    if (target.closest?.("tbody")) aimedAt = Date.now();
  });
  showStatus();
  timer = setTimeout(refresh, REFRESH_MS);
}

// A graph that is wider or taller than its box opens at the first job that failed.
const failed = document.querySelector(".graph .node.dead") ?? document.querySelector(".graph .node.retryable");
if (failed) {
  const scroller = failed.closest(".scroll");
  const [job, box] = [failed, scroller].map((element) => element.getBoundingClientRect());
  if (job.right > box.right) scroller.scrollLeft = job.x - box.x - (box.width - job.width) / 2;
  if (job.bottom > box.bottom) scroller.scrollTop = job.y - box.y - (box.height - job.height) / 2;
}

const flash = byId("flash");
if (flash) setTimeout(() => flash.remove(), FLASH_MS[flash.dataset.tone]);

document.addEventListener("change", ({ target }) => {
  if (target.id === "pick-all") for (const box of all("td.pick input")) box.checked = target.checked;
  showSelection();
});

// The second half of a double click may land on the next page, where "Pause" has become "Resume".
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), GIVE_UP_MS); // in case its loading is stopped
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    byId("find").focus();
  }
});

// After Back, the browser may show the page just as it was left, with fields that it never applied.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
showSelection();

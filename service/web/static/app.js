// Conveniences only: every page also works without this.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const two = (number) => String(number).padStart(2, "0");
const typed = (date) =>
  `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ` +
  `${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;

// Times

const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const STYLES = { day: DAY, clock: CLOCK, weekday: { weekday: "long", ...DAY, ...CLOCK } };

function showLocalTimes() {
  for (const time of all("time")) {
    const date = new Date(time.dateTime);
    const style = STYLES[time.dataset.style] ?? { ...DAY, ...CLOCK };
    const year = style.day && date.getFullYear() !== new Date().getFullYear() ? { year: "numeric" } : {};
    time.textContent = date.toLocaleString([], { ...style, ...year });
    time.title = date.toString();
  }
  for (const input of all("[data-time]")) {
    if (/^\d{4}-.*Z$/.test(input.value)) input.value = typed(new Date(input.defaultValue));
    const picker = Object.assign(document.createElement("input"), { type: "datetime-local", className: "picker" });
    picker.ariaLabel = `Pick the ${input.name}`;
    picker.tabIndex = -1;
    picker.onclick = () => (picker.value = input.value.slice(0, 16).replace(" ", "T"));
    picker.oninput = () => (input.value = picker.value.replace("T", " "));
    input.after(picker);
  }
}

// A typed time is in the viewer's zone, which only the browser knows.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of all("[data-time]", target)) {
    const text = input.value.trim();
    const untouched = /Z$/.test(input.defaultValue) && text === typed(new Date(input.defaultValue));
    formData.set(input.name, untouched ? input.defaultValue : text);
  }
  if (target.matches("[data-zone]") || target.querySelector("[data-time]")) {
    formData.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  }
}, true);

// The reader's place: each tab's last address, and each address's scroll position and ticks

const address = (url = location.href) => {
  const { pathname, searchParams } = new URL(url, location.href);
  searchParams.delete("done");
  return pathname + (searchParams.size ? `?${searchParams}` : "");
};
// Links gain the chosen window on the way, so it is no part of where the reader was.
const placeKey = () => {
  const url = new URL(address(), location.href);
  url.searchParams.delete("window");
  return address(url);
};
const remembered = (key) => JSON.parse(sessionStorage.getItem(key));
const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

// The incidents that are ticked, on this page of the list or on another.
function toMerge() {
  const boxes = all("[name=selected]");
  const elsewhere = (remembered("to merge") ?? []).filter((id) => !boxes.some((box) => box.value === id));
  return [...elsewhere, ...boxes.filter((box) => box.checked).map((box) => box.value)];
}

function showElsewhere() {
  const label = one("[data-merge]");
  const count = label ? toMerge().length - all("[name=selected]:checked").length : 0;
  if (!count) return;
  const clear = Object.assign(document.createElement("button"), { type: "button", className: "plain", textContent: "Clear" });
  clear.onclick = () => (remember("to merge", []), label.replaceChildren());
  label.replaceChildren(`${count} ticked on other pages. `, clear);
}

function leave() {
  const ticks = all("[name=selected]:checked").map((box) => box.value);
  if (one("[data-merge]")) remember("to merge", toMerge());
  const open = all("main details").map((details) => details.open);
  remember(placeKey(), { top: scrollY, ticks, open });
}

function arrive(scroll) {
  const place = remembered(placeKey());
  const ticks = (one("[data-merge]") ? remembered("to merge") : place?.ticks) ?? [];
  for (const box of all("[name=selected]")) box.checked = ticks.includes(box.value);
  showElsewhere();
  all("main details").forEach((details, index) => (details.open ||= Boolean(place?.open[index])));
  if (place && scroll) scrollTo(0, place.top);
  const chosen = new URLSearchParams(location.search).get("window");
  if (chosen) remember("window", chosen);
  all(".top nav a").forEach((link) => {
    if (link.pathname === location.pathname && !location.search.includes("run=")) remember(link.pathname + " tab", address());
    const last = new URL(remembered(link.pathname + " tab") ?? link.href, location.href);
    last.searchParams.delete("window");
    link.href = last;
  });
  // The window that was chosen last holds on every page that has one.
  for (const link of remembered("window") ? all("a[href]") : []) {
    const url = new URL(link.href);
    const hasWindow = url.origin === location.origin && /\/(rule|incidents)?$/.test(url.pathname);
    if (!hasWindow || link.matches(".skip") || url.searchParams.has("window")) continue;
    url.searchParams.set("window", remembered("window"));
    link.href = url;
  }
  all("[data-load]").forEach(load);
}

// A part of the page that is slow to make.
async function load(place) {
  const reply = await fetch(absolute(place.dataset.load)).catch(() => null);
  if (reply?.ok) place.innerHTML = await reply.text();
  else place.textContent = "That could not be loaded.";
}

// Saving

function toast(text, undo) {
  const box = one(".toast");
  const label = Object.assign(document.createElement("span"), { textContent: text });
  box.replaceChildren(label);
  if (undo) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Undo", onclick: undo });
    button.dataset.undo = "";
    box.append(button);
  }
  box.hidden = false;
}

// A page that was opened by a link with a password in it may not fetch relative addresses.
function absolute(url) {
  return Object.assign(new URL(url, location.href), { username: "", password: "" });
}

// What was typed into the forms, but for the one that was just sent.
function drafts(sent) {
  const fields = all("main form input[name]:not([type=hidden], [type=checkbox], [type=file]), main form textarea");
  return fields.filter((field) => field.dataset.typed && field.form !== sent);
}

function restore(fields) {
  for (const old of fields) {
    const form = all("main form").find((each) => each.getAttribute("action") === old.form.getAttribute("action") && each.elements[old.name]);
    const field = form?.elements[old.name];
    if (!field?.dataset) continue;
    field.value = old.value;
    field.dataset.typed = "yes";
    if (old.dataset.typed === "focused") field.focus({ preventScroll: true });
  }
}

document.addEventListener("input", ({ target }) => (target.dataset.typed = "yes"));

async function swap(url, options, sent) {
  const reply = await fetch(absolute(url), { headers: { Accept: "text/html" }, ...options });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // A form that is refused comes back filled in. Any other failure must not replace it.
  if (!page.querySelector(".top nav") || page.querySelector("[data-failure]")) {
    throw new Error(page.querySelector("[role=alert]")?.textContent ?? `HTTP ${reply.status}`);
  }
  if (one("[data-poll]") && page.querySelector("[data-poll]")) {
    // Only the progress, so that the Cancel button keeps the focus.
    one("[data-poll] progress").value = page.querySelector("[data-poll] progress").value;
    one("[data-poll] h2").replaceWith(page.querySelector("[data-poll] h2"));
    return;
  }
  leave();
  const typedFields = drafts(sent);
  if (typedFields.includes(document.activeElement)) document.activeElement.dataset.typed = "focused";
  const top = scrollY;
  const moved = reply.redirected && new URL(reply.url).pathname !== location.pathname;
  for (const part of ["main", ".top nav"]) one(part).replaceWith(page.querySelector(part));
  if (moved) history.replaceState(null, "", address(reply.url));
  document.title = page.title;
  showLocalTimes();
  arrive(false);
  if (!moved) restore(typedFields);
  scrollTo(0, moved ? 0 : top);
  one("[role=alert], .notice.fp")?.scrollIntoView({ block: "nearest" });
  poll();
}

function keepWarning(text) {
  const warning = Object.assign(document.createElement("p"), { className: "notice fn unsaved", role: "alert", textContent: `${text} ` });
  const dismiss = Object.assign(document.createElement("button"), { className: "plain", textContent: "Dismiss", onclick: () => warning.remove() });
  warning.append(dismiss);
  one("#unsaved").append(warning);
}

// One request at a time, in the order asked for, so that nothing is dropped or overtaken.
let queue = Promise.resolve();
let inFlight = 0;
function save(request, failed = () => {}) {
  document.body.ariaBusy = ++inFlight > 0;
  queue = queue.then(request).catch((error) => {
    // A later save that works must not hide this one, so it stays until it is dismissed.
    const what = failed();
    if (what) keepWarning(`Not saved: ${what}: ${error.message}.`);
    toast(`Not saved: ${error.message}`, undos.length ? undoLabel : null);
  }).finally(() => (document.body.ariaBusy = --inFlight > 0));
}

let swapping = false;
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return event.preventDefault();
  if (!form.matches("[data-swap]")) return (document.body.ariaBusy = form.method === "post");
  event.preventDefault();
  const [verdict, target] = submitter?.value.split(" ") ?? [];
  if (form.dataset.review && target !== "rule") {
    return label(target === "selected" ? tickedRows() : [submitter.closest("[data-row]")], verdict);
  }
  const body = new URLSearchParams(new FormData(form, submitter));
  if (swapping || submitter?.ariaPressed === "true") return;
  if (verdict === "merge") {
    for (const id of toMerge()) if (!body.getAll("selected").includes(id)) body.append("selected", id);
    for (const box of all("[name=selected]")) box.checked = false;
    remember("to merge", []);
  }
  swapping = true;
  save(() => swap(form.getAttribute("action"), { method: "POST", body }, form).finally(() => (swapping = false)));
});

// The second tap of a double tap would land on whatever has moved under the finger.
let lastTap = {};
document.addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("form button:not([type=button])")) return;
  const near = Math.hypot(event.clientX - lastTap.x, event.clientY - lastTap.y) < 12;
  if (near && event.timeStamp - lastTap.at < 450) return event.preventDefault();
  lastTap = { x: event.clientX, y: event.clientY, at: event.timeStamp };
}, true);

// Review. A labelled row stays where it is, so no key or tap can land on another.

const rows = () => all("[data-row]");
const tickedRows = () => rows().filter((row) => row.querySelector(":checked"));
let current = 0;
let isPastLastRow = false;
const undos = [];

function focusRow(index, options) {
  current = Math.min(Math.max(index, 0), rows().length - 1);
  rows()[current]?.focus(options);
}

// The filter lists each rule with the number of its alerts that wait.
function recount(row, change) {
  const option = all("select[name=rule] option").find((each) => each.value === row.dataset.rule);
  const alerts = row.querySelector("[name=selected]").value.split(" ").length;
  if (option) option.text = option.text.replace(/\((\d+)\)$/, (_, count) => `(${Number(count) + change * alerts})`);
}

function show(row, verdict) {
  const change = (verdict === "none") - (row.dataset.verdict === "none");
  if (one("[data-review]").dataset.review !== "labelled") recount(row, change);
  row.dataset.verdict = verdict;
  for (const button of all("button", row)) button.ariaPressed = button.value.startsWith(verdict);
  // The next page begins after the rows that are still in this list.
  const next = one("[data-next]");
  if (!next) return;
  const labelled = one("[data-review]").dataset.review === "labelled";
  const url = new URL(next.href);
  const left = rows().filter((each) => labelled || each.dataset.verdict === "none").length;
  url.searchParams.set("skip", Number(next.dataset.next) + left);
  next.href = url;
}

const idsOf = (row) => row.querySelector("[name=selected]").value;
// The page may have been drawn anew since a row was labelled.
const asShown = (row) => rows().find((each) => idsOf(each) === idsOf(row));

// `reverted` is called if the verdicts could not be stored, once the rows show the old ones again.
function send(changes, text, reverted) {
  const before = changes.map(([row]) => [row, row.dataset.verdict]);
  const items = changes.flatMap(([row, verdict]) => idsOf(row).split(" ").map((id) => `${id}:${verdict}`));
  const url = one("[data-review]").getAttribute("action");
  const undo = () => (undos.length ? undoLabel : null);
  const isStale = changes.some(([row]) => !asShown(row));
  for (const [row, verdict] of changes) if (asShown(row)) show(asShown(row), verdict);
  toast(`${text(items.length)} Saving…`, undoLabel);
  save(async () => {
    const body = new URLSearchParams({ action: `undo ${items.join(" ")}` });
    const reply = await fetch(absolute(url), { method: "POST", body, headers: { Accept: "application/json" } });
    if (!reply.ok) throw new Error(reply.status === 503 ? "the database is busy; try again" : (await reply.json()).error);
    const { waiting } = await reply.json();
    Object.assign(one(".count"), { textContent: waiting < 1000 ? waiting : "999+", hidden: !waiting });
    if (isStale) await swap(location.href);
    if (inFlight === 1) toast(text(items.length), undo());
  }, () => {
    for (const [row, verdict] of before) if (asShown(row)) show(asShown(row), verdict);
    reverted(before);
    return `the verdict on ${[...new Set(changes.map(([row]) => row.dataset.rule))].join(", ")}`;
  });
  return before;
}

function label(chosen, verdict) {
  for (const box of all("[type=checkbox]")) box.checked = false;
  if (!chosen.length) return toast("Nothing was selected.");
  const changes = chosen.filter((row) => row.dataset.verdict !== verdict).map((row) => [row, verdict]);
  const forget = (before) => undos.includes(before) && undos.splice(undos.indexOf(before), 1);
  if (changes.length) undos.push(send(changes, (n) => `${n} alert${n > 1 ? "s" : ""} labelled ${verdict}.`, forget));
  isPastLastRow = chosen.at(-1) === rows().at(-1);
  focusRow(rows().indexOf(chosen.at(-1)) + 1, { preventScroll: lastKey < lastTap.at });
}

function undoLabel() {
  const changes = undos.pop();
  if (!changes) return;
  send(changes, () => "Undone.", () => undos.push(changes));
  isPastLastRow = false;
  focusRow(rows().indexOf(asShown(changes[0][0])));
}

let lastKey = 0;
document.addEventListener("focusin", ({ target }) => {
  if (target.closest("[data-row]")) current = rows().indexOf(target.closest("[data-row]"));
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && target.dataset.enter) {
    event.preventDefault();
    return target.form.requestSubmit(target.form.querySelector(`[name=kind][value=${target.dataset.enter}]`));
  }
  const typing = target.matches("input:not([type=checkbox]), select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  lastKey = event.timeStamp;
  const row = rows()[current] ?? rows()[0];
  if (key === "j" || key === "k") isPastLastRow = false;
  if (key === "j" || key === "k") return focusRow(current + (key === "j" ? 1 : -1));
  if (event.repeat) return;
  if (key === "u") one("[data-undo]") ? one("[data-undo]").click() : undoLabel();
  else if (key === "x") row?.querySelector("[type=checkbox]")?.click();
  else if (["r", "n", "i"].includes(key)) {
    // A row that cannot be seen is shown first.
    const { top, bottom } = row?.getBoundingClientRect() ?? {};
    if (!tickedRows().length && (top > innerHeight || bottom < 0)) return row.scrollIntoView({ block: "center" });
    if (!tickedRows().length && isPastLastRow && row === rows().at(-1)) return toast("That was the last on this page.", undos.length ? undoLabel : null);
    (tickedRows().length ? one(".bulk") : row)?.querySelector(`[data-key=${key}]`)?.click();
  }
});

// The rest

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of all("[name=selected]")) box.checked = target.checked;
  if (!target.form?.matches("[data-auto]")) return;
  const replaced = target.form.dataset.replaces && one(target.form.dataset.replaces);
  if (replaced?.dataset.typed && !confirm("Replace what you typed?")) return target.form.reset();
  target.form.submit();
});

document.addEventListener("click", async (event) => {
  const { target } = event;
  const link = target.closest("a[href]");
  if (link?.closest(".top nav")) remember("by tab", true);
  if (link && inFlight) {
    // Leaving would drop what still waits its turn.
    event.preventDefault();
    return queue.then(() => location.assign(link.href));
  }
  if (!target.matches("[data-copy]")) return;
  const text = target.previousElementSibling;
  getSelection().selectAllChildren(text);
  // The clipboard API exists only on HTTPS and localhost.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  target.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
});

let isPolling = false;
async function poll() {
  if (isPolling) return;
  isPolling = true;
  while (one("[data-poll]")) {
    await new Promise((resolve) => setTimeout(resolve, 500));
    await swap(location.href).catch(() => (one("[data-poll] h2").textContent = "The service does not answer. Trying again…"));
  }
  isPolling = false;
}

showLocalTimes();
if (one(".top nav")) {
  addEventListener("pagehide", leave);
  addEventListener("pageshow", () => (document.body.ariaBusy = false));
  addEventListener("beforeunload", (event) => inFlight > 1 && event.preventDefault());
  arrive(remembered("by tab") || performance.getEntriesByType("navigation")[0]?.type === "back_forward");
  remember("by tab", false);
  if (location.search.includes("done=")) history.replaceState(null, "", address());
  focusRow(0, { preventScroll: true });
  poll();
}

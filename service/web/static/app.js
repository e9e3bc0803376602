// Conveniences only: every page also works without this.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const two = (number) => String(number).padStart(2, "0");
const typed = (date) =>
  `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ` +
  `${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;

function showLocalTimes() {
  for (const time of all("time")) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? {} : { year: "numeric" };
    const clock = time.dataset.style === "day" ? {} : { hour: "2-digit", minute: "2-digit" };
    time.textContent = date.toLocaleString([], { month: "short", day: "numeric", ...year, ...clock });
    time.title = date.toString();
  }
  for (const input of all("[data-time]")) {
    if (/^\d{4}-.*Z$/.test(input.value)) input.value = typed(new Date(input.defaultValue));
  }
}

// A typed time is in the viewer's zone, which only the browser knows.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of all("[data-time]", target)) {
    const text = input.value.trim();
    const untouched = input.defaultValue && text === typed(new Date(input.defaultValue));
    formData.set(input.name, untouched ? input.defaultValue : text);
  }
  if (target.querySelector("[data-time]")) {
    formData.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  }
}, true);

const rows = () => all("[data-row]");
const currentRow = () => Math.max(0, rows().findIndex((row) => row.contains(document.activeElement)));
const focusRow = (index, options) => rows()[Math.min(Math.max(index, 0), rows().length - 1)]?.focus(options);

async function swap(address, options) {
  const reply = await fetch(address, { headers: { Accept: "text/html" }, ...options });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.querySelector("main")) throw new Error(`HTTP ${reply.status}`);
  const waiting = (root) => root.querySelector("[data-poll] progress");
  if (waiting(document) && waiting(page)) {
    // Only the progress, so that the Cancel button keeps the focus.
    waiting(document).value = waiting(page).value;
    document.querySelector("[data-poll] h2").replaceWith(page.querySelector("[data-poll] h2"));
    return;
  }
  for (const part of ["main", ".top nav"]) document.querySelector(part).replaceWith(page.querySelector(part));
  showLocalTimes();
}

let busy = false;
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return event.preventDefault();
  if (!form.matches("[data-swap]")) return;
  event.preventDefault();
  if (busy) return;
  busy = true;
  const index = Math.max(0, rows().indexOf(submitter.closest("[data-row]")));
  try {
    await swap(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
    focusRow(index, { preventScroll: true });
  } catch (error) {
    alert(`That may not have been saved: ${error.message}`);
  } finally {
    busy = false;
  }
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const row = rows()[currentRow()];
  if (event.key === "j" || event.key === "k") return focusRow(currentRow() + (event.key === "j" ? 1 : -1));
  if (event.repeat) return;
  if (event.key === "u") document.querySelector("[data-undo]")?.click();
  else if (event.key === "x") row?.querySelector("[type=checkbox]")?.click();
  else if (["r", "n", "i"].includes(event.key)) {
    const scope = document.querySelector("[name=selected]:checked") ? document.querySelector(".bulk") : row;
    scope?.querySelector(`[data-key=${event.key}]`)?.click();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of all("[name=selected]")) box.checked = target.checked;
  if (target.form?.matches("[data-auto]")) target.form.submit();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.previousElementSibling;
  getSelection().selectAllChildren(text);
  // The clipboard API exists only on HTTPS and localhost.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  target.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
});

async function poll() {
  while (document.querySelector("[data-poll]")) {
    await new Promise((resolve) => setTimeout(resolve, 500));
    await swap(location.href).catch(() => {});
  }
}

showLocalTimes();
focusRow(0, { preventScroll: true });
poll();

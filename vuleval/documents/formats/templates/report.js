"use strict";

function groupsOf(body) {
  const groups = [];
  for (const row of body.rows) {
    if (row.classList.contains("follows")) groups.at(-1).push(row);
    else groups.push([row]);
  }
  return groups;
}

// A heading sorts by its column: numbers from the largest, text from A. A second click turns the order round, and a
// third brings the first order back. Cells without a value stay last. A group of rows moves as its first row does.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const orders = numeric ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = orders[orders.indexOf(heading.getAttribute("aria-sort")) + 1];
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  body.firstOrder ??= groupsOf(body);
  const groups = [...body.firstOrder];
  if (order) {
    heading.setAttribute("aria-sort", order);
    const key = ([row]) => (numeric ? row.cells[heading.cellIndex].dataset.n : row.cells[heading.cellIndex].textContent);
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const sign = order === "ascending" ? 1 : -1;
    groups.sort((a, b) => (key(a) && key(b) ? sign * compare(key(a), key(b)) : !key(a) - !key(b)));
  }
  body.append(...groups.flat());
  shorten(body.parentNode);
}

function shorten(table) {
  [...table.tBodies[0].rows].forEach((row, at) => row.classList.toggle("later", at >= table.dataset.first));
}

function showAll(button) {
  const table = button.parentNode.querySelector("table");
  delete table.dataset.first;
  shorten(table);
  table.parentNode.focus({ preventScroll: true });
  button.remove();
}

async function copy(button) {
  const alone = button.previousElementSibling?.matches("code");
  const source = alone ? button.parentNode : button.nextElementSibling;
  // Not every shell takes a pasted comment.
  const lines = [...source.querySelectorAll("code:not(.comment)")].map((line) => line.textContent);
  button.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(lines.join("\n"));
    button.textContent = "Copied";
  } catch {
    // A page that is served without HTTPS has no clipboard.
    getSelection().selectAllChildren(alone ? button.previousElementSibling : source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = button.label), 2000);
}

// A link never lands on a section that shows nothing but folds.
function unfold(hash) {
  const first = document.getElementById(hash.slice(1))?.querySelector(".fold, .table, .figures, .case");
  if (first?.matches(".fold")) first.open = true;
}

const actions = { th: sortBy, ".more": showAll, ".copy": copy, "a[href^='#']": (link) => unfold(link.hash) };
document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(actions)) {
    const target = event.target.closest(selector);
    if (target) act(target);
  }
});
unfold(location.hash);
document.querySelectorAll("table[data-first]").forEach(shorten);

// A table that is wider than its room says so.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    target.parentNode.classList.toggle("wide", target.scrollWidth > target.clientWidth + 1);
  }
});
for (const room of document.querySelectorAll(".scroll")) sizes.observe(room);

// The browser takes a heading that lies under the pinned first column to be in view.
document.addEventListener("focusin", ({ target }) => {
  const heading = target.closest("th");
  if (!heading?.cellIndex || !target.matches(":focus-visible")) return;
  heading.closest(".scroll").style.scrollPaddingLeft = `${heading.parentNode.cells[0].offsetWidth}px`;
  heading.scrollIntoView({ block: "nearest", inline: "nearest" });
});

// Paper has no folds. A wrong verdict is printed in full only if the reader has opened it.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details.fold:not([open])")];
  for (const fold of opened) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of opened) fold.open = false;
});

"use strict";

// A heading sorts by its column: numbers from the largest, text from A. A second click turns the order round, and a
// third brings the first order back. Cells without a value stay last.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const orders = numeric ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = orders[orders.indexOf(heading.getAttribute("aria-sort")) + 1];
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  body.firstOrder ??= [...body.rows];
  const rows = [...body.firstOrder];
  if (order) {
    heading.setAttribute("aria-sort", order);
    const key = (row) => (numeric ? row.cells[heading.cellIndex].dataset.n : row.cells[heading.cellIndex].textContent);
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const sign = order === "ascending" ? 1 : -1;
    rows.sort((a, b) => (key(a) && key(b) ? sign * compare(key(a), key(b)) : !key(a) - !key(b)));
  }
  body.append(...rows);
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (heading) sortBy(heading);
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

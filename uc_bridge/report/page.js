// A cell sorts by the number that it starts with, as in "0.71 (0.62 to 0.79)" and "< 0.001".
function number(text) {
  const found = text.replaceAll(",", "").match(/^(< )?([-+]?[\d.]+(e[-+]?\d+)?)(?![\w-])/);
  return found ? found[2] * (found[1] ? 0.999 : 1) : NaN;
}

function sortBy(header, body) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[header.cellIndex].textContent;
  const rows = [...body.rows].sort((one, other) => {
    const [a, b] = [text(one), text(other)];
    const [x, y] = [number(a), number(b)];
    // Either way, numbers come first and empty cells last.
    const order = isNaN(x) ? a.localeCompare(b, "en", { numeric: true }) : x - y;
    return !a - !b || isNaN(x) - isNaN(y) || sign * order;
  });
  body.append(...rows);
}

for (const table of document.querySelectorAll("table.large")) {
  const body = table.tBodies[0];
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(header, body));
    header.append(button);
  }
  const filter = document.createElement("input");
  Object.assign(filter, { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const row of body.rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  });
  table.parentNode.before(filter);
}

// Paper cannot be clicked.
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("main > details:not([open])")];
  for (const section of closed) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of closed) section.open = false;
});

// A cell sorts by its exact value, or else by the number that it starts with, as in
// "0.71 (0.62 to 0.79)" and "< 0.001".
function number(cell) {
  if (cell?.dataset.number) return Number(cell.dataset.number);
  const text = (cell?.textContent ?? "").replaceAll(",", "").replace("\u2212", "-");
  const found = text.match(/^([<>] ?)?([-+]?(?:[\d.]+(?:e[-+]?\d+)?|inf))(?![\w-])/);
  if (!found) return NaN;
  const nudge = { "<": 0.999, ">": 1.001 }[found[1]?.trim()] ?? 1;
  return found[2].replace("inf", "Infinity") * nudge;
}

// A reason spans several columns, and gives none of them a value.
function cellAt(row, column) {
  let at = 0;
  for (const cell of row.cells) {
    if (at === column && !cell.classList.contains("reason")) return cell;
    at += cell.colSpan;
  }
}

// Clicks sort upwards, then downwards, then put the rows back as they were.
function sortBy(header, body, original) {
  const next = { ascending: "descending", descending: null };
  const direction = header.ariaSort ? next[header.ariaSort] : "ascending";
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = direction;
  if (!direction) return body.append(...original);
  const sign = direction === "ascending" ? 1 : -1;
  const rows = [...original].sort((one, other) => {
    const cells = [one, other].map((row) => cellAt(row, header.cellIndex));
    const [a, b] = cells.map((cell) => cell?.textContent ?? "");
    const [x, y] = cells.map(number);
    // Either way, numbers come first and empty cells last.
    const order = isNaN(x) ? a.localeCompare(b, "en", { numeric: true }) : x - y;
    return !a - !b || isNaN(x) - isNaN(y) || sign * order;
  });
  body.append(...rows);
}

for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(header, body, original));
    header.append(button);
  }
}

for (const table of document.querySelectorAll("table.large")) {
  const body = table.tBodies[0];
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

for (const button of document.querySelectorAll("button.copy")) {
  const text = button.nextElementSibling;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText([...text.children].map((p) => p.textContent).join("\n\n"));
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from a page that is served without HTTPS.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected: now copy it";
    }
  });
}

// Paper cannot be clicked.
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll(".section:not([open])")];
  for (const section of closed) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of closed) section.open = false;
});

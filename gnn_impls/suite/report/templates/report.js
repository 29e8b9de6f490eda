const body = document.querySelector("#cells tbody");
const headings = [...document.querySelectorAll("#cells th")];
const filters = document.querySelector("#filters");
const rows = [...body.rows];
const collator = new Intl.Collator("en", { numeric: true });

function filter() {
  const words = filters.querySelector("input").value.toLowerCase().split(/\s+/);
  const choices = [...filters.querySelectorAll("select")].filter((select) => select.value);
  for (const row of rows) {
    const texts = [...row.cells].map((cell) => cell.textContent);
    const line = texts.join(" ").toLowerCase();
    row.hidden =
      !words.every((word) => line.includes(word)) ||
      !choices.every((select) => texts[select.dataset.column] === select.value);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  filters.querySelector("output").value = `${shown} of ${rows.length}`;
}

function compare(a, b, direction) {
  const [x, y] = [a.dataset.n, b.dataset.n];
  if (x === undefined) return direction * collator.compare(a.textContent, b.textContent);
  // A missing number goes last in both directions.
  if (x === "" || y === "") return (x === "") - (y === "");
  return direction * (x - y);
}

headings.forEach((heading, column) =>
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction === 1 ? "ascending" : "descending");
    rows.sort((a, b) => compare(a.cells[column], b.cells[column], direction));
    body.replaceChildren();
    for (const row of rows) body.append(row);
  }),
);
filters.addEventListener("input", filter);
filter();

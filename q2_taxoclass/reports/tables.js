// Search, filters, sorting and a download for the tables of a page. tables.py packs the columns, and says what they hold.
// Each test is made once for each distinct value of a column, and not for each row. Cells are only ever set as text.
const FIRST_ROWS = 25;  // as N_SHOWN in tables.py
const MAX_CHOICES = 20;  // A column with no more distinct values is filtered by a menu.
const collator = new Intl.Collator("en", {numeric: true});

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function isNumeric(column) {
  return column.content === "number" || column.content === "share";
}

// Letter case, underscores and spacing make no difference to a search.
function plain(text) {
  return text.toLowerCase().replace(/[\s_]+/g, " ").trim();
}

// Semicolons part the ranks of a lineage, and bars the names of a list.
function namesIn(text) {
  return text.split(/;|\s\|\s/).map(plain).filter(name => name !== "");
}

// Return whether each distinct value of a column has all the names that were typed.
function valuesWithNames(column, typed, findsParts) {
  column.plainNames ??= column.values.map((value, code) => [...namesIn(value), ...(column.names?.[code] ?? []).map(plain)]);
  const wanted = namesIn(typed);
  if (findsParts || column.content === "sentence") {
    return column.plainNames.map(names => wanted.every(part => names.some(name => name.includes(part))));
  }
  return column.plainNames.map(names => wanted.every(name => names.includes(name)));
}

// A filter has its controls, and a function that says which values they keep, or null while they are blank.
function rangeFilter(column) {
  const [lowest, highest] = ["from", "to"].map(end => element("input", {type: "number", step: "any", placeholder: end}));
  const isShare = column.content === "share";
  const limit = (input, otherwise) => input.value === "" ? otherwise : Number(isShare ? input.value + "e-2" : input.value);
  function keptValues() {
    if (lowest.value === "" && highest.value === "") return null;
    return column.values.map(value => value !== "" && limit(lowest, -Infinity) <= value && value <= limit(highest, Infinity));
  }
  return {title: isShare ? `${column.title} (%)` : column.title, controls: [lowest, highest], keptValues};
}

function menuFilter(column) {
  const choices = [...new Set([...new Set(column.codes)].map(code => column.values[code]))].sort(collator.compare);
  const menu = element("select", {}, new Option("any"), ...choices.map(choice => new Option(choice || "(blank)")));
  function keptValues() {
    if (menu.selectedIndex === 0) return null;
    return column.values.map(value => value === choices[menu.selectedIndex - 1]);
  }
  return {title: column.title, controls: [menu], keptValues};
}

function nameFilter(column) {
  const box = element("input", {type: "text"});
  const keptValues = findsParts => box.value.trim() === "" ? null : valuesWithNames(column, box.value, findsParts);
  return {title: column.title, controls: [box], keptValues};
}

function filterFor(column) {
  if (isNumeric(column)) return rangeFilter(column);
  const hasFewValues = column.content === "names" && column.values.length <= MAX_CHOICES;
  return hasFewValues && column.isSearched ? menuFilter(column) : nameFilter(column);
}

// Blank cells come last in either direction.
function sortedRows(rows, column, sign) {
  const compare = isNumeric(column) ? (first, second) => first - second : collator.compare;
  const valueOf = row => column.values[column.codes[row]];
  const filled = rows.filter(row => valueOf(row) !== "");
  filled.sort((first, second) => sign * compare(valueOf(first), valueOf(second)));
  return filled.concat(rows.filter(row => valueOf(row) === ""));
}

function asField(value) {
  if (typeof value === "number") return String(value);
  const text = /^\s*[=+\-@]/.test(value) ? "'" + value : value;  // or a spreadsheet would take it for a formula
  return /["\t\n]/.test(text) ? '"' + text.replaceAll('"', '""') + '"' : text;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

class Listing {
  constructor(box, columns) {
    this.box = box;
    this.columns = columns;
    this.form = box.querySelector("form");
    this.headings = [...box.querySelectorAll("th")];
    this.allRows = columns[0].codes.map((_, row) => row);
    this.sorted = this.allRows;
    this.filters = columns.map(filterFor);

    for (const {title, controls} of this.filters) {
      box.querySelector(".filters").append(element("label", {}, title, element("span", {}, ...controls)));
    }
    this.form.addEventListener("input", () => this.update(), true);
    this.form.onsubmit = event => event.preventDefault();
    this.headings.forEach((heading, place) => heading.querySelector("button").onclick = () => this.sortBy(place));
    box.querySelector(".more").onclick = () => this.show(4 * this.nShown);
    box.querySelector("a").onclick = event => event.target.href = URL.createObjectURL(this.file());
    this.update();
  }

  // Return the rows that pass every column's filter, and have what was searched for in some column that is searched.
  matchingRows(findsParts) {
    let rows = this.sorted;
    this.columns.forEach((column, place) => {
      const kept = this.filters[place].keptValues(findsParts);
      if (kept) rows = rows.filter(row => kept[column.codes[row]]);
    });
    const typed = this.form.elements.search.value;
    if (typed.trim() === "") return rows;
    const searched = this.columns.filter(column => column.isSearched);
    const kept = searched.map(column => valuesWithNames(column, typed, findsParts));
    return rows.filter(row => searched.some((column, place) => kept[place][column.codes[row]]));
  }

  update() {
    const findsParts = this.form.elements.parts.checked;
    this.found = this.matchingRows(findsParts);
    // A reader who looks for Escherichia must learn that there are also rows of Escherichia/Shigella.
    this.nPartMatches = findsParts ? 0 : this.matchingRows(true).length - this.found.length;
    this.show(FIRST_ROWS);
  }

  sortBy(place) {
    const isAscending = this.headings[place].ariaSort === "descending";
    for (const heading of this.headings) heading.ariaSort = null;
    this.headings[place].ariaSort = isAscending ? "ascending" : "descending";
    this.sorted = sortedRows(this.allRows, this.columns[place], isAscending ? 1 : -1);
    this.update();
  }

  show(limit) {
    this.nShown = Math.min(limit, this.found.length);
    const body = document.createElement("tbody");
    for (const row of this.found.slice(0, limit)) {
      body.insertRow().append(...this.columns.map(column => this.cell(column, row)));
    }
    this.box.querySelector("tbody").replaceWith(body);
    this.box.querySelector("output").value = this.count();
    this.box.querySelector(".more").hidden = this.nShown === this.found.length;
  }

  cell(column, row) {
    const code = column.codes[row];
    const cell = element("td", {className: column.cssClass, textContent: (column.shown ?? column.values)[code]});
    cell.dataset.title = column.title;
    if (column.content === "lineage") {
      cell.title = column.values[code];
      if (this.form.elements.lineages.checked) cell.textContent = column.values[code];
    }
    return cell;
  }

  count() {
    let text = `${this.nShown.toLocaleString("en")} of ${counted(this.found.length, "row")}`;
    if (this.found.length < this.allRows.length) text += `, chosen from ${this.allRows.length.toLocaleString("en")}`;
    if (this.nPartMatches) text += `. “Find parts of names too” would add ${counted(this.nPartMatches, "row")}.`;
    return text;
  }

  file() {
    const titles = this.columns.map(column => column.title);
    const rows = this.found.map(row => this.columns.map(column => column.values[column.codes[row]]));
    const lines = [titles, ...rows].map(values => values.map(asField).join("\t") + "\n");
    return new Blob([lines.join("")], {type: "text/tab-separated-values"});
  }
}

document.querySelectorAll("[data-rows]").forEach(async box => box.listing = new Listing(box, await unpack(box.dataset.rows)));

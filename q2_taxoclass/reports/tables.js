// Search, sorting, more rows and a download for each long table. Cells are only ever set as text.
const STEP = 25;

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  const columns = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return columns[0].map((_, row) => columns.map(column => column[row]));
}

function sortKey(cell) {
  return /^[-+]?[\d,.]+(e[-+]\d+|%|\s±.*)?$/.test(cell) ? parseFloat(cell.replaceAll(",", "")) : cell.toLowerCase();
}

function compare(first, second) {
  if (typeof first !== typeof second) return typeof first === "number" ? 1 : -1;
  return first < second ? -1 : first > second ? 1 : 0;
}

function asField(cell) {
  if (typeof sortKey(cell) === "number") return cell.replaceAll(",", "");
  const text = /^\s*[=+\-@]/.test(cell) ? "'" + cell : cell;  // or a spreadsheet would take it for a formula
  return /["\t\n]/.test(text) ? '"' + text.replaceAll('"', '""') + '"' : text;
}

async function activate(box) {
  const all = await unpack(box.dataset.rows), headings = [...box.querySelectorAll("th")];
  const [search, count, more, link] = ["input", "output", ".more", "a"].map(one => box.querySelector(one));
  let sorted = all, found = all, limit = STEP;

  function show() {
    const body = document.createElement("tbody");
    for (const cells of found.slice(0, limit)) {
      const row = body.insertRow();
      for (const text of cells) Object.assign(row.insertCell(), {textContent: text, className: text.length > 15 ? "long" : ""});
    }
    box.querySelector("tbody").replaceWith(body);
    count.value = `${Math.min(limit, found.length).toLocaleString("en")} of ${found.length.toLocaleString("en")} rows`;
    more.hidden = limit >= found.length;
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    found = sorted.filter(cells => words.every(word => (cells.text ??= cells.join("\t").toLowerCase()).includes(word)));
    limit = STEP;
    show();
  }

  search.oninput = filter;
  more.onclick = () => { limit *= 4; show(); };
  headings.forEach((heading, column) => heading.querySelector("button").onclick = () => {
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const one of headings) one.ariaSort = one !== heading ? null : sign > 0 ? "ascending" : "descending";
    sorted = all.map(cells => [sortKey(cells[column]), cells]).sort((a, b) => sign * compare(a[0], b[0])).map(pair => pair[1]);
    filter();
  });
  link.onclick = () => {
    const lines = [headings.map(one => one.textContent), ...found].map(cells => cells.map(asField).join("\t") + "\n");
    link.href = URL.createObjectURL(new Blob(lines, {type: "text/tab-separated-values"}));
  };
  show();
}

document.querySelectorAll("[data-rows]").forEach(activate);

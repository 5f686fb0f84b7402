// The page's data as products, each with its read tags and its marks. Lengths are in meters, and NaN if unknown.
// A mark is an item of one of the report's tables: `view` names its list, and `style` its color.

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("stock-data").textContent);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const LETTER_SPELLINGS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ", "’": "'" };

// Returns `text` in lower case and without accents.
function foldText(text) {
  const unaccented = text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "");
  return unaccented.replace(/[ßæœøłđıς’]/g, (letter) => LETTER_SPELLINGS[letter]);
}

function decodeFloats(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Float32Array(bytes.buffer);
}

// Converts cells by heading to an object for each row.
function listRows(table) {
  const columns = Object.entries(table ?? {});
  return (columns[0]?.[1] ?? []).map((_, index) => {
    const row = {};
    for (const [heading, cells] of columns) row[heading] = cells[index] ?? NaN;
    return row;
  });
}

function createProduct({ gtin, name, counted = 0, expected, missing, unverified, unexpected }, tags = []) {
  const label = name || (gtin ? "" : "Tags with no GTIN");
  const quantities = { counted, expected, unread: unverified ?? missing, unexpected };
  return { gtin, name: label, searchText: foldText(`${label} ${gtin}`), quantities, tags, marks: [] };
}

function loadProducts() {
  const epcs = data.epcs.split(" ");
  const positions = decodeFloats(data.positions);
  let index = 0;
  return listRows(data.products).map((row) => {
    const tags = [];
    for (const end = index + row.counted; index < end; index++) {
      const x = positions[3 * index] + data.origin[0];
      const y = positions[3 * index + 1] + data.origin[1];
      const zone = data.zones[data.tagZones?.[index]]?.name ?? "";
      tags.push({ epc: epcs[index], x, y, error: positions[3 * index + 2], zone, style: "read", status: "read" });
    }
    return createProduct(row, tags);
  });
}

function describeChange({ change, absences, previous_zone: previousZone, zone }) {
  if (change === "moved") return previousZone && previousZone !== zone ? `moved from ${previousZone}` : change;
  if (change === "gone") return `gone: absent for ${absences} counts`;
  if (change === "not read") return absences > 1 ? `not read in the last ${absences} counts` : "not read in this count";
  return change;
}

function* iterateMarks({ missing, unverified, moved, changes, outside }) {
  for (const row of listRows(unverified ?? missing)) {
    const style = row.why === "place unknown" ? "not read" : row.why;
    yield { ...row, view: "unread", status: row.why, style };
  }
  for (const [index, row] of listRows(moved).entries()) {
    const status = row.expected_zone && row.expected_zone !== row.zone ? `belongs in ${row.expected_zone}` : "far from its listed position";
    yield { ...row, view: "moved", status, style: "moved", from: data.listedPositions[index] };
  }
  for (const row of listRows(changes)) {
    const from = [row.previous_x, row.previous_y];
    const isRead = ["moved", "returned", "arrived"].includes(row.change);
    const position = isRead ? { from: row.change === "moved" && from } : { x: from[0], y: from[1], zone: row.previous_zone };
    yield { ...row, ...position, view: "changes", status: describeChange(row), style: row.change };
  }
  for (const row of listRows(outside)) yield { ...row, view: "outside", status: "outside the store", style: "outside" };
}

const products = loadProducts();
const productsByGtin = new Map(products.map((product) => [product.gtin, product]));
for (const mark of iterateMarks(data.tables)) {
  // A product that is only outside the store, or gone, is in no other list.
  if (!productsByGtin.has(mark.gtin)) productsByGtin.set(mark.gtin, createProduct(mark));
  productsByGtin.get(mark.gtin).marks.push(mark);
}
for (const { gtin, quantity } of listRows(data.tables.restock)) productsByGtin.get(gtin).quantities.restock = quantity;

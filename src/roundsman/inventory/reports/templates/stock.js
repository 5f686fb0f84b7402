// The search, the list of products and the items of one product.

const PRODUCT_ROWS_PER_PAGE = 200;
const MAX_ITEM_ROWS = 2000;
const HEADINGS = {
  counted: "Counted",
  expected: "Expected",
  unread: getElement("headings").dataset.unreadLabel,
  unexpected: innerWidth < 1000 ? "Extra" : "Unexpected",
  moved: "Misplaced",
  restock: "To fetch",
  changes: "Changes",
  outside: "Outside",
  inZone: "In this zone",
};
const RECONCILED_COLUMNS = data.products.expected ? ["counted", "expected", "unread", "unexpected"] : ["counted"];
const MARK_VIEWS = ["moved", "changes", "outside"]; // these list only marks
const storeMap = data.map && new StoreMap(getElement("map"), data.map);
let matches = []; // each has a `product`, the `items` to show, and its `quantities`
let columns = [];

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

// Returns the products whose name or GTIN matches `query` or, if there are none, the items whose EPC does.
function searchProducts(candidates, query) {
  const words = foldText(query).split(/\s+/).filter(Boolean);
  const found = candidates.filter((product) => words.every((word) => product.searchText.includes(word)));
  if (found.length) return found;
  const epcFragment = words.join("").toUpperCase();
  const hasFragment = (item) => item.epc.includes(epcFragment);
  return candidates
    .filter((product) => product.tags.some(hasFragment) || product.marks.some(hasFragment))
    .map((product) => ({ ...product, tags: product.tags.filter(hasFragment), marks: product.marks.filter(hasFragment) }));
}

function createMatch(product, view, change, zone) {
  const isMarkView = MARK_VIEWS.includes(view);
  const markViews = isMarkView ? [view] : ["unread", "moved"];
  const marks = product.marks.filter((mark) => markViews.includes(mark.view) && (!change || mark.change === change));
  const movedEpcs = new Set(marks.map((mark) => mark.epc));
  const tags = marks.length ? product.tags.filter((tag) => !movedEpcs.has(tag.epc)) : product.tags;
  let items = isMarkView ? marks : [...marks, ...tags];
  if (zone) items = items.filter((item) => item.zone === zone);
  const quantity = isMarkView ? items.length : items.filter((item) => item.view !== "unread").length;
  const quantities = isMarkView || zone ? { ...product.quantities, [isMarkView ? view : "inZone"]: quantity } : product.quantities;
  return { product, items, quantities };
}

function describeMatches(view) {
  if (view !== "all") return formatCount(matches.length, "product");
  const decoded = matches.filter(({ product }) => product.gtin);
  const foundCount = decoded.filter(({ product }) => product.quantities.counted).length;
  const parts = [`${formatCount(foundCount, "product")} found`];
  if (decoded.length > foundCount) parts.push(`${(decoded.length - foundCount).toLocaleString("en")} not found`);
  if (matches.length > decoded.length) parts.push("and tags with no GTIN");
  return parts.join(", ");
}

function updateSearchResults() {
  const [view, change] = getElement("filter").value.split(":");
  const zone = data.zones[getElement("zone").value]?.name;
  const isMarkView = MARK_VIEWS.includes(view);
  matches = searchProducts(isMarkView ? [...productsByGtin.values()] : products, getElement("search").value)
    .map((product) => createMatch(product, view, change, zone))
    .filter(({ items, quantities }) => (!zone || items.length) && (view === "all" || quantities[view]))
    .filter(({ items }) => view !== "unread" || items.some((item) => item.view === view));
  const getSortKey = ({ quantities }) => quantities[view === "all" ? "unread" : view] ?? 0;
  matches.sort((first, second) => getSortKey(second) - getSortKey(first));

  columns = isMarkView || view === "restock" ? [view] : RECONCILED_COLUMNS;
  if (zone && !isMarkView) columns = ["inZone", view === "all" ? "counted" : view];
  const headings = columns.map((column) => createElement("th", { className: "number" }, HEADINGS[column]));
  getElement("headings").replaceChildren(createElement("th", {}, "Product"), ...headings);
  getElement("matches").textContent = describeMatches(view);
  getElement("products").replaceChildren();
  appendProductRows();
  for (const tile of document.querySelectorAll("[data-view]")) tile.classList.toggle("active", tile.dataset.view === view);
  showList();
}

function appendProductRows() {
  const rowCount = getElement("products").rows.length;
  getElement("products").append(...matches.slice(rowCount, rowCount + PRODUCT_ROWS_PER_PAGE).map(createProductRow));
  getElement("more").hidden = rowCount + PRODUCT_ROWS_PER_PAGE >= matches.length;
}

function addActivation(element, action) {
  element.tabIndex = 0;
  element.addEventListener("click", action);
  element.addEventListener("keydown", (event) => event.key === "Enter" && action());
  return element;
}

function createProductRow(match) {
  const { name, gtin } = match.product;
  const cells = columns.map((column) => {
    const quantity = match.quantities[column];
    const style = !quantity ? "zero" : column === "unread" ? "shortage" : "";
    return createElement("td", { className: `number ${style}` }, quantity.toLocaleString("en"));
  });
  const nameCell = createElement("td", { className: "name" }, name, createElement("small", {}, gtin));
  return addActivation(createElement("tr", {}, nameCell, ...cells), () => showProduct(match));
}

function createItemRow(item) {
  const dot = createElement("i", { className: "tag", style: `background: ${STYLE_COLORS[item.style]}` });
  const code = createElement("small", {}, item.epc || formatCount(item.quantity, "item"));
  const label = item.zone ? `${item.zone}: ${item.status}` : item.status;
  const position = hasPosition(item) ? `${item.x.toFixed(1)}, ${item.y.toFixed(1)}` : "";
  const error = item.error ? createElement("small", {}, `± ${item.error.toFixed(1)}`) : "";
  const cells = [createElement("td", { className: "name" }, dot, label, code), createElement("td", { className: "number" }, position, error)];
  return addActivation(createElement("tr", {}, ...cells), () => {
    if (storeMap) storeMap.focusedItem = item;
    storeMap?.requestDraw();
  });
}

function updateDetail({ product, items }) {
  const countsByZone = new Map();
  for (const { zone } of product.tags) if (zone) countsByZone.set(zone, (countsByZone.get(zone) ?? 0) + 1);
  const notes = [product.name && product.gtin, ...[...countsByZone].map(([zone, count]) => `${count} in ${zone}`)];
  if (items.length > MAX_ITEM_ROWS) notes.push(`${MAX_ITEM_ROWS} of ${items.length} rows; the CSV files have all`);
  getElement("detail-title").textContent = product.name || product.gtin;
  getElement("detail-note").textContent = notes.filter(Boolean).join(" · ");
  getElement("items").replaceChildren(...items.slice(0, MAX_ITEM_ROWS).map(createItemRow));
}

function showList() {
  getElement("list").hidden = false;
  getElement("back").hidden = true;
  getElement("detail").hidden = matches.length !== 1;
  if (matches.length === 1) updateDetail(matches[0]);
  const items = matches.flatMap((match) => match.items);
  showOnMap(items, items.length === 1 ? items[0] : null);
}

function showProduct(match, focusedItem = null) {
  const scrollPositions = [scrollY, getElement("products").closest(".scroll").scrollTop];
  getElement("back").onclick = () => {
    showList();
    scrollTo(0, scrollPositions[0]);
    getElement("products").closest(".scroll").scrollTop = scrollPositions[1];
  };
  getElement("list").hidden = true;
  getElement("back").hidden = getElement("detail").hidden = false;
  updateDetail(match);
  showOnMap(match.items, focusedItem);
  // This brings the map and the first items into view, from above them or from far down the list.
  const workspace = document.querySelector(".workspace");
  workspace.scrollIntoView({ block: workspace.offsetHeight > innerHeight ? "start" : "nearest" });
}

function showOnMap(items, focusedItem) {
  if (!storeMap) return;
  storeMap.showItems(items, focusedItem);
  const styles = new Set(storeMap.items.map((item) => item.style));
  const entries = Object.entries(STYLE_COLORS)
    .filter(([style]) => styles.has(style))
    .map(([style, color]) => createElement("span", {}, createElement("i", { style: `background: ${color}` }), style));
  const unplacedCount = items.filter((item) => !hasPosition(item)).reduce((sum, item) => sum + (item.quantity ?? 1), 0);
  if (unplacedCount) entries.push(createElement("span", {}, `${formatCount(unplacedCount, "item")} with no position`));
  getElement("legend").replaceChildren(...entries);
}

getElement("search").addEventListener("input", updateSearchResults);
for (const id of ["filter", "zone"]) getElement(id).addEventListener("change", updateSearchResults);
getElement("more").addEventListener("click", appendProductRows);
for (const tile of document.querySelectorAll("[data-view]")) {
  addActivation(tile, () => {
    getElement("filter").value = tile.dataset.view;
    getElement("search").value = getElement("zone").value = "";
    updateSearchResults();
  });
}
if (storeMap) {
  new ZoneEditor(storeMap);
  storeMap.onPick = (item) => {
    const match = matches.find(({ items }) => items.includes(item));
    if (getElement("list").hidden) storeMap.focusedItem = item;
    else showProduct(match, item);
  };
  getElement("zoom-in").addEventListener("click", () => storeMap.zoomBy(1.6));
  getElement("zoom-out").addEventListener("click", () => storeMap.zoomBy(1 / 1.6));
  getElement("zoom-fit").addEventListener("click", () => storeMap.resetView());
}
updateSearchResults();

// Draws and edits zones on the map, and saves them as the file that --zones reads.

const RESERVED_ZONE_NAMES = ["boundary", "stockrooms"];
const normalizeZoneName = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// Returns whether the polygon has an area, and no two edges that cross or touch except at their shared corner.
function isSimplePolygon(corners) {
  const getSide = (a, b, c) => Math.sign((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]));
  const edges = corners.map((corner, index) => [corner, corners[(index + 1) % corners.length]]);
  const isIntersecting = ([a, b], [c, d]) => getSide(a, b, c) !== getSide(a, b, d) && getSide(c, d, a) !== getSide(c, d, b);
  const hasArea = edges.some(([a, b]) => getSide(a, b, corners[0]));
  const listDistantEdges = (index) => edges.slice(index + 2, index ? undefined : -1);
  return hasArea && !edges.some((edge, index) => listDistantEdges(index).some((other) => isIntersecting(edge, other)));
}

function formatZonesFile(zones, boundary) {
  const quote = (name) => JSON.stringify(name.trim().toWellFormed()).replaceAll("\x7f", "\\u007f");
  const formatCorners = (corners) => `[${corners.map(([x, y]) => `[${x}, ${y}]`).join(", ")}]`;
  const stockrooms = zones.filter((zone) => zone.isStockroom).map((zone) => quote(zone.name));
  const lines = ["format = 1", `stockrooms = [${stockrooms.join(", ")}]`];
  if (boundary) lines.push(`boundary = ${formatCorners(boundary.corners)}`);
  lines.push("", "[zones]", ...zones.map((zone) => `${quote(zone.name)} = ${formatCorners(zone.corners)}`), "");
  return lines.join("\n");
}

class ZoneEditor {
  #zones = structuredClone(data.zones);
  #boundary = data.boundary && { corners: data.boundary };
  #draft = null; // the polygon that is being drawn

  constructor(storeMap) {
    this.map = storeMap;
    storeMap.zones = this.#zones;
    const actions = {
      "edit-zones": () => this.#setOpen(!storeMap.tool),
      "close-zones": () => this.#setOpen(false),
      "add-zone": () => this.#setDraft({ corners: [] }),
      "add-boundary": () => this.#setDraft({ corners: [], isBoundary: true }),
      "finish-zone": () => this.#finishDraft(),
      "cancel-zone": () => this.#setDraft(null),
      "save-zones": () => this.#saveFile(),
    };
    for (const [id, action] of Object.entries(actions)) getElement(id).addEventListener("click", action);
  }

  draw(context) {
    if (this.#boundary) this.map.drawPolygon(context, this.#boundary.corners, "#1b2630", false);
    if (this.#draft) this.map.drawPolygon(context, this.#draft.corners, "#1c4fd8", true);
    for (const corner of this.#draft?.corners ?? this.#listCorners()) {
      this.map.drawDisk(context, this.map.toPixels(...corner), 6, "#1c4fd8");
    }
  }

  press(start) {
    const draft = this.#draft;
    const corner = this.map.findNearest(draft?.corners ?? this.#listCorners(), (each) => each, start);
    if (!draft) return corner && { drag: (point) => corner.splice(0, 2, ...this.#toCorner(point)) };
    if (draft.corners.length) {
      return { release: (isDrag) => isDrag || (corner ? this.#finishDraft() : this.#addCorner(start)) };
    }
    return {
      drag: (end) => {
        const points = [start, [end[0], start[1]], end, [start[0], end[1]]];
        draft.corners = points.map((point) => this.#toCorner(point));
      },
      release: (isDrag) => (isDrag ? this.#finishDraft() : this.#addCorner(start)),
    };
  }

  #listCorners() {
    return [...this.#zones, this.#boundary].flatMap((polygon) => polygon?.corners ?? []);
  }

  #toCorner(point) {
    return this.map.toMeters(point).map((meters) => +meters.toFixed(2));
  }

  // A point on another zone's corner snaps to it, so that neighboring zones leave no gap.
  #addCorner(point) {
    const corner = this.map.findNearest(this.#listCorners(), (each) => each, point);
    this.#draft.corners.push(corner ? [...corner] : this.#toCorner(point));
    this.#updatePanel();
  }

  #setOpen(isOpen) {
    this.map.tool = isOpen ? this : null;
    getElement("zone-card").hidden = !isOpen;
    getElement("list-card").hidden = isOpen;
    getElement("edit-zones").setAttribute("aria-pressed", isOpen);
    this.#setDraft(isOpen && !this.#zones.length ? { corners: [] } : null);
  }

  #setDraft(draft) {
    this.#draft = draft;
    this.#updatePanel();
  }

  #finishDraft() {
    const { corners, isBoundary } = this.#draft;
    if (corners.length < 3) return;
    let number = this.#zones.length + 1;
    while (this.#zones.some((zone) => zone.name === `Zone ${number}`)) number++;
    if (isBoundary) this.#boundary = { corners };
    else this.#zones.push({ name: `Zone ${number}`, corners, isStockroom: false });
    this.#setDraft(null);
    if (!isBoundary) getElement("zone-list").children[this.#zones.length - 1].querySelector("input").select();
  }

  #updatePanel() {
    const draft = this.#draft;
    for (const id of ["add-zone", "add-boundary", "save-zones"]) getElement(id).hidden = Boolean(draft);
    for (const id of ["finish-zone", "cancel-zone"]) getElement(id).hidden = !draft;
    getElement("finish-zone").disabled = !(draft?.corners.length >= 3);
    getElement("map").classList.toggle("drawing", Boolean(draft));
    getElement("zone-message").textContent = "";
    getElement("zone-help").textContent = draft
      ? "Drag a rectangle on the map. For another shape, click each corner, and then the first again."
      : "Drag a corner to move it. Tags beyond the store's outline are not counted.";
    const rows = this.#zones.map((zone, index) => this.#createZoneRow(zone, index));
    if (this.#boundary) rows.push(this.#createRow("#1b2630", ["The store's outline"], () => (this.#boundary = null)));
    getElement("zone-list").replaceChildren(...rows);
    this.map.requestDraw();
  }

  #createZoneRow(zone, index) {
    const nameInput = createElement("input", { type: "text", value: zone.name, ariaLabel: "Zone name" });
    const checkbox = createElement("input", { type: "checkbox", checked: zone.isStockroom });
    const isStockroomName = () => new RegExp(data.stockroomPattern).test(normalizeZoneName(zone.name));
    nameInput.addEventListener("input", () => {
      const isDefault = zone.isStockroom === isStockroomName();
      zone.name = nameInput.value;
      if (isDefault) checkbox.checked = zone.isStockroom = isStockroomName();
      this.map.requestDraw();
    });
    checkbox.addEventListener("change", () => (zone.isStockroom = checkbox.checked));
    const label = createElement("label", {}, checkbox, " Stockroom");
    return this.#createRow(getZoneColor(index), [nameInput, label], () => this.#zones.splice(index, 1));
  }

  #createRow(color, children, deletePolygon) {
    const button = createElement("button", { className: "secondary" }, "Delete");
    button.addEventListener("click", () => {
      deletePolygon();
      this.#updatePanel();
    });
    return createElement("li", { style: `border-color: ${color}` }, ...children, button);
  }

  #findError() {
    const names = new Set(RESERVED_ZONE_NAMES);
    for (const { name, corners } of this.#zones) {
      const key = normalizeZoneName(name);
      if (!key) return "Give each zone a name.";
      if (names.has(key)) return `The name ${name} is taken. Choose another.`;
      if (!isSimplePolygon(corners)) return `${name} crosses itself or has no area. Move a corner.`;
      names.add(key);
    }
    const isBoundaryValid = !this.#boundary || isSimplePolygon(this.#boundary.corners);
    return isBoundaryValid ? "" : "The store's outline crosses itself or has no area. Move a corner.";
  }

  #saveFile() {
    const error = this.#findError();
    getElement("zone-message").textContent = error;
    if (error) return;
    const file = new Blob([formatZonesFile(this.#zones, this.#boundary)], { type: "application/toml" });
    createElement("a", { href: URL.createObjectURL(file), download: "zones.toml" }).click();
  }
}

// The store's map on a canvas, with panning and zooming. It is rotated so that the store's long side is horizontal.

const STYLE_COLORS = {
  read: "#0b7a5c",
  "not read": "#e03131",
  gone: "#5c1010",
  "never got near": "#f07413",
  "not verified": "#868e96",
  moved: "#7b2fbe",
  returned: "#0c8599",
  arrived: "#1c4fd8",
  outside: "#a0680a",
};
const ZONE_COLORS = ["#1c7ed6", "#e8890c", "#2f9e44", "#c2255c", "#6741d9", "#0c8599", "#846358", "#74b816"];
const MAP_PADDING = 16; // pixels
const MAX_LARGE_MARKER_COUNT = 300;
const MAX_ARROW_COUNT = 30;
const MAX_ZOOM = 200;
const DRAG_THRESHOLD = 5; // pixels
const PICK_RADIUS = 14; // pixels
const getZoneColor = (index) => ZONE_COLORS[index % ZONE_COLORS.length];
const hasPosition = (item) => Number.isFinite(item.x);

class StoreMap {
  items = []; // tags and marks
  focusedItem = null; // drawn with its error
  zones = data.zones;
  onPick = () => {};
  // While set, it has `draw(context)` and `press(point)`, which may return an object with `drag` and `release`.
  tool = null;
  #zoom = 1;
  #pan = [0, 0]; // pixels
  #pointers = new Map();
  #gesture = null;
  #isDrawPending = false;

  constructor(canvas, { runs, hull, yaw }) {
    Object.assign(this, { canvas, hull, yaw, cos: Math.cos(yaw), sin: Math.sin(yaw) });
    this.runs = runs.map((run) => ({ ...run, image: new Image(), path: decodeFloats(run.path) }));
    for (const { image, imageUrl } of this.runs) {
      image.addEventListener("load", () => this.requestDraw());
      image.src = imageUrl;
    }
    new ResizeObserver(() => this.requestDraw()).observe(canvas);
    canvas.addEventListener("pointerdown", (event) => this.#onPointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.#onPointerMove(event));
    for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, (event) => this.#onPointerUp(event));
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  // Fits the store and all of `items` in the view, including those beyond the map's edge.
  showItems(items, focusedItem = null) {
    this.items = items.filter(hasPosition);
    this.focusedItem = focusedItem;
    const bounds = [Infinity, Infinity, -Infinity, -Infinity];
    const include = (x, y) => {
      const u = x * this.cos + y * this.sin;
      const v = x * this.sin - y * this.cos;
      bounds[0] = Math.min(bounds[0], u);
      bounds[1] = Math.min(bounds[1], v);
      bounds[2] = Math.max(bounds[2], u);
      bounds[3] = Math.max(bounds[3], v);
    };
    for (const [x, y] of this.hull) include(x, y);
    for (const item of this.items) {
      include(item.x, item.y);
      if (item.from) include(...item.from);
    }
    this.bounds = bounds;
    this.resetView();
  }

  resetView() {
    this.#zoom = 1;
    this.#pan = [0, 0];
    this.draw();
  }

  zoomBy(factor, center = [this.width / 2, this.height / 2]) {
    const zoom = Math.min(Math.max(this.#zoom * factor, 0.5), MAX_ZOOM);
    const offset = [center[0] - this.width / 2, center[1] - this.height / 2];
    this.#pan = this.#pan.map((pan, axis) => offset[axis] + ((pan - offset[axis]) * zoom) / this.#zoom);
    this.#zoom = zoom;
    this.requestDraw();
  }

  toPixels(x, y) {
    return [
      (x * this.cos + y * this.sin) * this.scale + this.offset[0],
      (x * this.sin - y * this.cos) * this.scale + this.offset[1],
    ];
  }

  toMeters([left, top]) {
    const u = (left - this.offset[0]) / this.scale;
    const v = (top - this.offset[1]) / this.scale;
    return [u * this.cos + v * this.sin, u * this.sin - v * this.cos];
  }

  // Returns the element of `candidates` whose position, in meters, is nearest to the pixel `point`, if one is close.
  findNearest(candidates, getPosition, point) {
    let nearest = null;
    let minDistance = PICK_RADIUS;
    for (const candidate of candidates) {
      const [left, top] = this.toPixels(...getPosition(candidate));
      const distance = Math.hypot(left - point[0], top - point[1]);
      if (distance <= minDistance) [nearest, minDistance] = [candidate, distance];
    }
    return nearest;
  }

  requestDraw() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.draw();
    });
  }

  draw() {
    const context = this.#updateViewport();
    context.fillStyle = "#e4e8ec";
    context.fillRect(0, 0, this.width, this.height);
    for (const run of this.runs) this.#drawOccupancy(context, run);
    for (const run of this.runs) this.#drawPath(context, run.path);
    this.zones.forEach((zone, index) => this.drawPolygon(context, zone.corners, getZoneColor(index), true));
    this.zones.forEach((zone, index) => this.#drawZoneName(context, zone, getZoneColor(index)));
    this.#drawItems(context);
    this.tool?.draw(context);
    this.#drawScaleBar(context);
  }

  drawPolygon(context, corners, color, isFilled) {
    context.beginPath();
    for (const corner of corners) context.lineTo(...this.toPixels(...corner));
    context.closePath();
    context.fillStyle = `${color}14`;
    if (isFilled) context.fill();
    context.strokeStyle = `${color}b0`;
    context.lineWidth = 1.5;
    context.stroke();
  }

  drawDisk(context, [left, top], radius, color) {
    context.beginPath();
    context.arc(left, top, radius, 0, 2 * Math.PI);
    context.fillStyle = color;
    context.fill();
    context.strokeStyle = "#fff";
    context.lineWidth = 1;
    context.stroke();
  }

  #updateViewport() {
    const { canvas } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const [left, top, right, bottom] = this.bounds;
    const fit = (pixels, meters) => Math.max(pixels - 2 * MAP_PADDING, 1) / Math.max(meters, 1);
    this.scale = this.#zoom * Math.min(fit(this.width, right - left), fit(this.height, bottom - top));
    this.offset = [
      (this.width - (left + right) * this.scale) / 2 + this.#pan[0],
      (this.height - (top + bottom) * this.scale) / 2 + this.#pan[1],
    ];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  #drawOccupancy(context, { image, frame: [x, y, yaw], origin, resolution }) {
    if (!image.width) return;
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    context.save();
    context.translate(...this.toPixels(x + origin[0] * cos - origin[1] * sin, y + origin[0] * sin + origin[1] * cos));
    context.rotate(this.yaw - yaw);
    context.scale(this.scale * resolution, -this.scale * resolution);
    context.drawImage(image, 0, 0);
    context.restore();
  }

  #drawPath(context, path) {
    context.beginPath();
    for (let index = 0; index < path.length; index += 2) {
      context.lineTo(...this.toPixels(path[index] + data.origin[0], path[index + 1] + data.origin[1]));
    }
    context.strokeStyle = "#1c4fd826";
    context.lineWidth = 1;
    context.stroke();
  }

  #drawItems(context) {
    const tags = this.items.filter((item) => !item.view);
    const marks = this.items.filter((item) => item.view);
    const arrows = marks.filter((mark) => mark.from);
    this.#drawMarkers(context, tags, 4, 0.6);
    if (arrows.length <= MAX_ARROW_COUNT) for (const mark of arrows) this.#drawOrigin(context, mark);
    this.#drawMarkers(context, marks, 5, 1);
    const item = this.focusedItem;
    if (!item || !hasPosition(item)) return;
    if (item.from) this.#drawOrigin(context, item);
    const center = this.toPixels(item.x, item.y);
    context.beginPath();
    context.arc(...center, Math.max((item.error || 0) * this.scale, 11), 0, 2 * Math.PI);
    context.strokeStyle = STYLE_COLORS[item.style];
    context.lineWidth = 2;
    context.stroke();
    this.drawDisk(context, center, 6, STYLE_COLORS[item.style]);
  }

  // Many items are drawn as small squares, which is faster and leaves the shelves visible.
  #drawMarkers(context, items, radius, denseOpacity) {
    const isDense = items.length > MAX_LARGE_MARKER_COUNT;
    const size = Math.min(Math.max(0.08 * this.scale, 1.5), 6) * (items[0]?.view ? 1.8 : 1);
    context.globalAlpha = isDense ? denseOpacity : 1;
    let style = null;
    for (const item of items) {
      const point = this.toPixels(item.x, item.y);
      if (!isDense) {
        this.drawDisk(context, point, Math.min(radius, 2.5 + 0.06 * this.scale), STYLE_COLORS[item.style]);
        continue;
      }
      if (item.style !== style) context.fillStyle = STYLE_COLORS[(style = item.style)];
      context.fillRect(point[0] - size / 2, point[1] - size / 2, size, size);
    }
    context.globalAlpha = 1;
  }

  // Draws a dashed line from where a moved item was listed or last read.
  #drawOrigin(context, { x, y, from }) {
    context.strokeStyle = `${STYLE_COLORS.moved}a0`;
    context.lineWidth = 1.2;
    context.beginPath();
    context.arc(...this.toPixels(...from), 3, 0, 2 * Math.PI);
    context.stroke();
    context.setLineDash([4, 3]);
    context.beginPath();
    context.moveTo(...this.toPixels(...from));
    context.lineTo(...this.toPixels(x, y));
    context.stroke();
    context.setLineDash([]);
  }

  #drawZoneName(context, { name, corners }, color) {
    const points = corners.map((corner) => this.toPixels(...corner));
    const [lefts, tops] = [0, 1].map((axis) => points.map((point) => point[axis]).sort((a, b) => a - b));
    context.font = "600 12px system-ui, sans-serif";
    const width = context.measureText(name).width + 10;
    if (width > 1.5 * (lefts.at(-1) - lefts[0])) return;
    const [left, top] = [(lefts[0] + lefts.at(-1) - width) / 2, (tops[0] + tops.at(-1)) / 2];
    context.fillStyle = "#ffffffd0";
    context.fillRect(left, top - 9, width, 18);
    context.fillStyle = color;
    context.fillText(name, left + 5, top + 4);
  }

  #drawScaleBar(context) {
    const decade = 10 ** Math.floor(Math.log10(100 / this.scale));
    const meters = decade * ([5, 2].find((factor) => factor * decade * this.scale <= 100) ?? 1);
    context.fillStyle = "#5b6875";
    context.font = "11px system-ui, sans-serif";
    context.fillRect(8, this.height - 7, meters * this.scale, 2);
    context.fillText(`${+meters.toPrecision(1)} m`, 12 + meters * this.scale, this.height - 3);
  }

  #onPointerDown(event) {
    const point = [event.offsetX, event.offsetY];
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, point);
    const isSingle = this.#pointers.size === 1;
    this.#gesture = { start: point, isDrag: !isSingle, action: isSingle ? this.tool?.press(point) : null };
  }

  #onPointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const point = [event.offsetX, event.offsetY];
    const getDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);
    const gesture = this.#gesture;
    gesture.isDrag ||= getDistance(point, gesture.start) > DRAG_THRESHOLD;
    if (!gesture.isDrag) return;
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoomBy(getDistance(point, other) / Math.max(getDistance(previous, other), 1), other);
    else if (gesture.action?.drag) gesture.action.drag(point);
    else this.#pan = this.#pan.map((pan, axis) => pan + point[axis] - previous[axis]);
    this.#pointers.set(event.pointerId, point);
    this.requestDraw();
  }

  #onPointerUp(event) {
    if (!this.#pointers.delete(event.pointerId) || event.type === "pointercancel") return;
    const { start, isDrag, action } = this.#gesture;
    action?.release?.(isDrag);
    const item = !isDrag && !this.tool && this.findNearest(this.items, ({ x, y }) => [x, y], start);
    if (item) this.onPick(item);
    this.requestDraw();
  }

  // The wheel alone scrolls the page. A touchpad's pinch arrives with the control key.
  #onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoomBy(Math.exp(-Math.min(Math.max(event.deltaY, -30), 30) / 100), [event.offsetX, event.offsetY]);
  }
}

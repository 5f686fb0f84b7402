"use strict";
// The map of a run at any time, with zoom, pan and rotation. run_report.py describes the data.
const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const replay = JSON.parse(getElement("data").textContent);

const TIME_TOLERANCE = 0.01; // s; times are rounded to this
const MAX_PIXELS_PER_METER = 150;
const REGION_VIEW_SIZE = 12; // m that are shown around a selected region
const MAP_MARGIN = 0.6; // m
const BADGE_RADIUS = 11; // CSS pixels
const COLORS = {
  robot: "#1c4fd8",
  readTag: "#0ca678",
  unreadTag: "#f07413",
  unreached: "#c92a2a",
  unread: "#7048e8",
  label: "#5b6875",
  background: "#dde1e6",
};
const packPixel = (red, green, blue) => new Uint32Array(new Uint8Array([red, green, blue, 255]).buffer)[0];
const UNKNOWN_PIXEL = packPixel(221, 225, 230);
const FREE_PIXEL = packPixel(255, 255, 255);
const OCCUPIED_PIXEL = packPixel(34, 48, 60);
const COVERED_PIXEL = packPixel(201, 228, 251);

const isReadBy = (readTime, t) => readTime >= 0 && readTime <= t + TIME_TOLERANCE;

// Clears a canvas and sizes it for the device's pixel ratio. The context is addressed in CSS pixels.
function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  return { context, width, height };
}

// Returns a function that rotates a point counterclockwise by `angle`.
function createRotation(angle) {
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  return (x, y) => [cos * x - sin * y, sin * x + cos * y];
}

// Returns the center and size of the box around `points`, after a rotation by `angle`.
function computeBounds(points, angle) {
  const rotate = createRotation(angle);
  const min = [Infinity, Infinity];
  const max = [-Infinity, -Infinity];
  for (const point of points) {
    rotate(...point).forEach((value, axis) => {
      min[axis] = Math.min(min[axis], value - MAP_MARGIN);
      max[axis] = Math.max(max[axis], value + MAP_MARGIN);
    });
  }
  return { center: min.map((low, axis) => (low + max[axis]) / 2), size: min.map((low, axis) => max[axis] - low) };
}

// Returns the rotation of at most 45 degrees that makes the box around `points` smallest.
function findUprightAngle(points) {
  const candidates = Array.from({ length: 180 }, (_, index) => {
    const angle = ((index - 90) * Math.PI) / 360;
    const [width, height] = computeBounds(points, angle).size;
    return { angle, area: width * height };
  });
  return candidates.sort((a, b) => a.area - b.area)[0].angle;
}

class ReplayMap {
  #canvas = getElement("map");
  #cellCanvas = document.createElement("canvas"); // one pixel per map cell
  #packedCells;
  #cellImage;
  #outline; // points whose convex hull contains the observed cells, the start and the regions
  #angle; // by which the view rotates the map; the next two fields are in that frame, in meters
  #bounds;
  #center;
  #zoom = 1; // 1 shows the whole map
  #selectedLabel = null;
  #t = 0;

  constructor(packedImage) {
    const { width, height } = packedImage;
    const context = Object.assign(this.#cellCanvas, { width, height }).getContext("2d");
    context.drawImage(packedImage, 0, 0);
    this.#packedCells = context.getImageData(0, 0, width, height).data;
    this.#cellImage = context.createImageData(width, height);
    this.#outline = this.#findOutline();
    this.#canvas.onpointerdown = (event) => this.#startDrag(event);
    getElement("zoom-in").onclick = () => this.#setZoom(2 * this.#zoom);
    getElement("zoom-out").onclick = () => this.#setZoom(this.#zoom / 2);
    getElement("rotate").onclick = () => this.#setAngle(this.#angle - Math.PI / 2);
    getElement("legend").onchange = () => this.draw();
    this.#setAngle(findUprightAngle(this.#outline));
  }

  showRegion(label) {
    const { x, y } = replay.regions.find((region) => region.label === label);
    this.#selectedLabel = label;
    this.#center = createRotation(this.#angle)(x, y);
    const viewSize = Math.min(this.#canvas.clientWidth, this.#canvas.clientHeight);
    this.#setZoom(viewSize / REGION_VIEW_SIZE / this.#fitScale);
  }

  draw(t = this.#t) {
    this.#t = t;
    const { context, width, height } = resetCanvas(this.#canvas);
    const scale = this.#fitScale * this.#zoom; // CSS pixels per meter
    this.#center = [width, height].map((length, axis) => {
      const maxOffset = Math.max(this.#bounds.size[axis] - length / scale, 0) / 2;
      const mapCenter = this.#bounds.center[axis];
      return clamp(this.#center[axis], mapCenter - maxOffset, mapCenter + maxOffset);
    });
    const [centerX, centerY] = this.#center;
    const rotate = createRotation(this.#angle);
    const toCanvas = (x, y) => {
      const [viewX, viewY] = rotate(x, y);
      return [width / 2 + (viewX - centerX) * scale, height / 2 - (viewY - centerY) * scale];
    };
    const view = { context, width, height, scale, angle: this.#angle, toCanvas };
    const timedPoses = replay.trajectory.filter(([poseTime], index) => poseTime <= t || !index);
    this.#drawCells(view, t);
    if (getElement("show-tags").checked) drawTags(view, t);
    if (getElement("show-path").checked) drawPath(view, timedPoses);
    drawRobot(view, timedPoses.at(-1));
    drawRegions(view, this.#selectedLabel);
    drawScaleBar(view);
  }

  get #fitScale() {
    const [width, height] = this.#bounds.size;
    return Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height);
  }

  #findOutline() {
    const { width, height } = this.#cellCanvas;
    const { origin, resolution } = replay;
    const cells = new Uint32Array(this.#packedCells.buffer);
    const emptyCell = packPixel(0, 0, 0);
    const isObserved = (cell) => cell !== emptyCell;
    const points = [replay.trajectory[0].slice(1, 3), ...replay.regions.map(({ x, y }) => [x, y])];
    for (let row = 0; row < height; row++) {
      const rowCells = cells.subarray(row * width, (row + 1) * width);
      for (const column of [rowCells.findIndex(isObserved), rowCells.findLastIndex(isObserved)]) {
        if (column < 0) continue;
        points.push([origin[0] + (column + 0.5) * resolution, origin[1] + (height - row - 0.5) * resolution]);
      }
    }
    return points;
  }

  #setAngle(angle) {
    this.#angle = angle;
    this.#bounds = computeBounds(this.#outline, angle);
    this.#center = this.#bounds.center;
    this.#canvas.style.setProperty("--map-aspect-ratio", this.#bounds.size[0] / this.#bounds.size[1]);
    this.#setZoom(1);
  }

  #setZoom(zoom) {
    const maxZoom = Math.max(MAX_PIXELS_PER_METER / this.#fitScale, 1);
    this.#zoom = clamp(zoom, 1, maxZoom);
    this.#canvas.classList.toggle("zoomed", this.#zoom > 1);
    getElement("zoom-in").disabled = this.#zoom === maxZoom;
    getElement("zoom-out").disabled = this.#zoom === 1;
    this.draw();
  }

  #startDrag(start) {
    const canvas = this.#canvas;
    const [x, y] = this.#center;
    const scale = this.#fitScale * this.#zoom;
    canvas.setPointerCapture(start.pointerId);
    canvas.onlostpointercapture = () => (canvas.onpointermove = null);
    canvas.onpointermove = ({ pointerId, clientX, clientY }) => {
      if (pointerId !== start.pointerId) return;
      this.#center = [x - (clientX - start.clientX) / scale, y + (clientY - start.clientY) / scale];
      this.draw();
    };
  }

  #drawCells({ context, width, height, scale, angle, toCanvas }, t) {
    const frame = Math.floor(t / replay.frameDuration) + 1;
    const { frameBits, origin } = replay;
    const frameMask = (1 << frameBits) - 1;
    const coveredPixel = getElement("show-coverage").checked ? COVERED_PIXEL : FREE_PIXEL;
    const cells = this.#packedCells;
    const pixels = new Uint32Array(this.#cellImage.data.buffer);
    for (let i = 0; i < pixels.length; i++) {
      const packed = cells[4 * i] | (cells[4 * i + 1] << 8) | (cells[4 * i + 2] << 16);
      const observedFrame = packed & frameMask;
      const coveredFrame = (packed >> frameBits) & frameMask;
      const isOccupied = packed >> (2 * frameBits);
      if (!observedFrame || observedFrame > frame) pixels[i] = UNKNOWN_PIXEL;
      else if (isOccupied) pixels[i] = OCCUPIED_PIXEL;
      else if (coveredFrame && coveredFrame <= frame) pixels[i] = coveredPixel;
      else pixels[i] = FREE_PIXEL;
    }
    this.#cellCanvas.getContext("2d").putImageData(this.#cellImage, 0, 0);
    context.fillStyle = COLORS.background;
    context.fillRect(0, 0, width, height);
    context.save();
    context.translate(...toCanvas(...origin));
    context.rotate(-angle);
    context.scale(scale * replay.resolution, scale * replay.resolution);
    context.drawImage(this.#cellCanvas, 0, -this.#cellCanvas.height);
    context.restore();
  }
}

function drawRobot({ context, scale, angle, toCanvas }, [, x, y, mapYaw]) {
  const yaw = mapYaw + angle;
  const radius = Math.max(replay.robotRadius * scale, 6);
  const [canvasX, canvasY] = toCanvas(x, y);
  Object.assign(context, { fillStyle: COLORS.robot, strokeStyle: "#fff", lineWidth: 3 });
  context.beginPath();
  context.moveTo(canvasX + 2 * radius * Math.cos(yaw), canvasY - 2 * radius * Math.sin(yaw));
  context.arc(canvasX, canvasY, radius, 1 - yaw, -1 - yaw);
  context.closePath();
  context.stroke();
  context.fill();
}

// The bar's length is the largest 1, 2 or 5 times a power of ten that fits a fifth of the view.
function drawScaleBar({ context, width, height, scale }) {
  const maxLength = width / 5 / scale;
  const magnitude = 10 ** Math.floor(Math.log10(maxLength));
  const length = magnitude * [5, 2, 1].find((factor) => factor * magnitude <= maxLength);
  context.fillStyle = "#fffc";
  context.fillRect(4, height - 29, length * scale + 12, 25);
  context.fillStyle = COLORS.label;
  context.fillRect(10, height - 10, length * scale, 2);
  context.fillText(`${length} m`, 10, height - 15);
}

function drawPath({ context, toCanvas }, timedPoses) {
  Object.assign(context, { strokeStyle: COLORS.robot, lineWidth: 1.2, lineJoin: "round" });
  context.beginPath();
  for (const [, x, y] of timedPoses) context.lineTo(...toCanvas(x, y));
  context.stroke();
}

// Unread tags are drawn on top, and larger once the run has ended.
function drawTags({ context, scale, toCanvas }, t) {
  for (const isRead of [true, false]) {
    const size = clamp(scale / 10, 1.5, 5) + (t >= replay.duration && !isRead ? 3 : 0);
    context.fillStyle = isRead ? COLORS.readTag : COLORS.unreadTag;
    for (const [x, y, readTime] of replay.tags) {
      if (isReadBy(readTime, t) !== isRead) continue;
      const [canvasX, canvasY] = toCanvas(x, y);
      context.fillRect(canvasX - size / 2, canvasY - size / 2, size, size);
    }
  }
}

// The first regions of the list, and then the selected one, are drawn on top.
function drawRegions({ context, toCanvas }, selectedLabel) {
  const selectedRegions = replay.regions.filter(({ label }) => label === selectedLabel);
  const regions = replay.regions.filter(({ kind }) => kind !== "unread" || getElement("show-unread").checked);
  context.save();
  Object.assign(context, { font: "bold 12px system-ui, sans-serif", textAlign: "center", lineWidth: 2 });
  for (const { kind, label, x, y } of [...regions.reverse(), ...selectedRegions]) {
    const [canvasX, canvasY] = toCanvas(x, y);
    const isSelected = label === selectedLabel;
    Object.assign(context, { fillStyle: COLORS[kind], strokeStyle: isSelected ? "#1b2630" : "#fff" });
    context.beginPath();
    context.arc(canvasX, canvasY, BADGE_RADIUS * (isSelected ? 1.3 : 1), 0, 2 * Math.PI);
    context.fill();
    context.stroke();
    context.fillStyle = "#fff";
    context.fillText(label, canvasX, canvasY + 4);
  }
  context.restore();
}

// The view of the Race and Learner tabs: track, roll gauge and lap list.
// Positions along the track are fractions of a lap, from 0 to 1.
import { BLUE, GREEN, MUTED_COLOR, ORANGE, RED, TEXT_COLOR } from "./colors.js";
import { clamp, fitViewport, getElement, prepareCanvas } from "./page.js";

const INITIAL_VEHICLE_STATE = { lapFraction: 0, lapTime: 0, throttle: 0, roll: 0, isFlipped: false };

let trackOutline = []; // evenly spaced [x, y] points
let markerFractions = []; // of each segment's start, and a final 1
let hasMarkers = true; // if not, the segments are virtual
let ghostMarkerTimes = null; // seconds at which the learner's best lap passed each marker
let rollLimits = { critical: 6, flip: 7 };
let vehicleState = INITIAL_VEHICLE_STATE;
let bestLapTime = null;
let longestLapTime = 0;
let isManualControl = true;
let speedColors = []; // of equal parts of the learner's best lap, once it has finished
let cachedTrackLayer = null;

export function resetView(outline, isManual) {
  trackOutline = outline;
  isManualControl = isManual;
  markerFractions = [];
  ghostMarkerTimes = null;
  vehicleState = INITIAL_VEHICLE_STATE;
  bestLapTime = null;
  longestLapTime = 0;
  showLearned({ findings: [], speedColors: [], legendColors: [], reportUrl: "" });
  getElement("laps").replaceChildren();
  getElement("best-lap-time").value = "–";
  getElement("ghost-label").textContent = isManualControl ? "the learner's best lap" : "the learner";
}

function showLearned({ findings, speedColors: colors, legendColors, reportUrl }) {
  speedColors = colors;
  const items = findings.map((textContent) => Object.assign(document.createElement("li"), { textContent }));
  getElement("findings").replaceChildren(...items);
  getElement("report-link").href = reportUrl;
  getElement("learned").hidden = !findings.length;
  getElement("speed-legend").hidden = !colors.length;
  getElement("speed-scale").style.background = `linear-gradient(90deg, ${legendColors})`;
}

// Keyed by the `type` of the server's message.
export const messageHandlers = {
  ghost({ times }) {
    ghostMarkerTimes = times;
    if (!isManualControl) return;
    getElement("ghost-label").textContent = times
      ? `the learner's best lap, ${times.at(-1).toFixed(2)} s`
      : "no ghost until the learner has driven";
  },
  layout(layout) {
    ({ outline: trackOutline, markers: markerFractions, hasMarkers } = layout);
  },
  ready({ critical, flip }) {
    rollLimits = { critical, flip };
  },
  frame({ lapFraction, clock: lapTime, throttle, roll, flipped: isFlipped }) {
    vehicleState = { lapFraction, lapTime, throttle, roll, isFlipped };
  },
  learned: showLearned,
  ended() {
    vehicleState = { ...vehicleState, throttle: 0, roll: 0, isFlipped: false };
  },
  lap({ number: lapNumber, seconds: lapTime, outcome }) {
    const row = document.createElement("li");
    const isFinished = outcome === "finished";
    for (const text of [`Lap ${lapNumber}`, isFinished ? `${lapTime.toFixed(2)} s` : outcome]) {
      row.appendChild(document.createElement("span")).textContent = text;
    }
    if (!isFinished) row.className = "failed-lap";
    else if (bestLapTime === null || lapTime < bestLapTime) {
      getElement("laps").querySelector(".best-lap")?.classList.remove("best-lap");
      bestLapTime = lapTime;
      row.className = "best-lap";
      getElement("best-lap-time").value = lapTime.toFixed(2);
    }
    getElement("laps").prepend(row);
    if (!isFinished) return;
    // style.css draws each lap's time as a bar.
    longestLapTime = Math.max(longestLapTime, lapTime);
    row.style.setProperty("--lap-time", lapTime);
    getElement("laps").style.setProperty("--longest-lap-time", longestLapTime);
  },
};

// Return [x, y] on the outline. `lapFraction` wraps around.
function interpolateOutline(lapFraction) {
  const fractionalIndex = (((lapFraction % 1) + 1) % 1) * (trackOutline.length - 1);
  const index = Math.floor(fractionalIndex);
  const start = trackOutline[index];
  const end = trackOutline[index + 1];
  return [0, 1].map((axis) => start[axis] + (fractionalIndex - index) * (end[axis] - start[axis]));
}

// Return the ghost's lap fraction at the current lap time, interpolated between markers.
function computeGhostFraction() {
  const nextIndex = ghostMarkerTimes.findIndex((time) => time > vehicleState.lapTime);
  if (nextIndex < 1) return 0;
  const segmentLength = markerFractions[nextIndex] - markerFractions[nextIndex - 1];
  const segmentDuration = ghostMarkerTimes[nextIndex] - ghostMarkerTimes[nextIndex - 1];
  const timeInSegment = vehicleState.lapTime - ghostMarkerTimes[nextIndex - 1];
  return markerFractions[nextIndex - 1] + (segmentLength * timeInSegment) / segmentDuration;
}

// Call `drawShape` with the origin of `context` at `lapFraction`, and its x axis along the track.
function drawOnTrack(context, toPixels, lapFraction, drawShape) {
  const [x0, y0] = toPixels(...interpolateOutline(lapFraction - 0.002));
  const [x1, y1] = toPixels(...interpolateOutline(lapFraction + 0.002));
  context.save();
  context.translate((x0 + x1) / 2, (y0 + y1) / 2);
  context.rotate(Math.atan2(y1 - y0, x1 - x0));
  drawShape();
  context.restore();
}

// Render the rails, markers and start line to an offscreen image.
function renderTrackLayer(width, height) {
  const vehicleWidth = clamp(Math.min(width, height) / 22, 12, 28);
  const { toPixels } = fitViewport(trackOutline, { width, height }, 2 * vehicleWidth);
  const image = new OffscreenCanvas(width * devicePixelRatio, height * devicePixelRatio);
  const context = image.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const path = new Path2D(`M${trackOutline.map((point) => toPixels(...point)).join("L")}`);
  const strokes = [
    ["#e9e4da", 1.5, []],
    [MUTED_COLOR, 0.72, []],
    ["#e9e4da", 0.54, []],
    ["#8d7b6299", 1.1, [vehicleWidth / 6, vehicleWidth / 3]],
  ];
  for (const [color, widthScale, dashPattern] of strokes) {
    Object.assign(context, { strokeStyle: color, lineWidth: widthScale * vehicleWidth, lineJoin: "round" });
    context.setLineDash(dashPattern);
    context.stroke(path);
  }
  context.fillStyle = MUTED_COLOR;
  for (const markerFraction of hasMarkers ? markerFractions.slice(1, -1) : []) {
    drawOnTrack(context, toPixels, markerFraction, () =>
      context.fillRect(-2, 0.8 * vehicleWidth, 4, 0.3 * vehicleWidth),
    );
  }
  drawOnTrack(context, toPixels, 0, () => {
    const squareSize = vehicleWidth / 3;
    for (let index = 0; index < 12; index++) {
      const column = index % 2;
      const row = index >> 1;
      context.fillStyle = (column + row) % 2 ? TEXT_COLOR : "#fff";
      context.fillRect((column - 1) * squareSize, (row - 3) * squareSize, squareSize, squareSize);
    }
  });
  return { trackOutline, markerFractions, width, height, image, vehicleWidth, toPixels };
}

function getTrackLayer(width, height) {
  const isCacheValid =
    cachedTrackLayer?.trackOutline === trackOutline &&
    cachedTrackLayer.markerFractions === markerFractions &&
    cachedTrackLayer.width === width &&
    cachedTrackLayer.height === height;
  if (!isCacheValid) cachedTrackLayer = renderTrackLayer(width, height);
  return cachedTrackLayer;
}

function drawVehicle(context, { toPixels, vehicleWidth: width }, lapFraction, color, isFlipped) {
  drawOnTrack(context, toPixels, lapFraction, () => {
    if (isFlipped) context.transform(0.8, 0.6, -0.6, 0.8, 0, Math.sign(vehicleState.roll) * width);
    context.fillStyle = color;
    context.roundRect(-1.1 * width, -0.5 * width, 2.2 * width, width, [
      width / 6,
      width / 2,
      width / 2,
      width / 6,
    ]);
    context.fill();
    context.beginPath();
    context.fillStyle = "#fffc";
    context.fillRect(0.3 * width, -0.32 * width, 0.3 * width, 0.64 * width);
  });
}

function drawSpeedColors(context, { toPixels, vehicleWidth }) {
  context.save();
  Object.assign(context, { lineWidth: 1.1 * vehicleWidth, lineCap: "round" });
  speedColors.forEach((color, index) => {
    context.strokeStyle = color;
    context.beginPath();
    for (const end of [index, index + 1]) {
      context.lineTo(...toPixels(...interpolateOutline(end / speedColors.length)));
    }
    context.stroke();
  });
  context.beginPath();
  context.restore();
}

function drawTrack() {
  const { context, width, height } = prepareCanvas("track-canvas");
  if (!trackOutline.length || !width) return;
  const layer = getTrackLayer(width, height);
  context.drawImage(layer.image, 0, 0, width, height);
  drawSpeedColors(context, layer);
  if (ghostMarkerTimes?.length === markerFractions.length) {
    drawVehicle(context, layer, computeGhostFraction(), `${BLUE}77`, false);
  }
  drawVehicle(
    context,
    layer,
    vehicleState.lapFraction,
    isManualControl ? ORANGE : BLUE,
    vehicleState.isFlipped,
  );
}

function drawRollGauge() {
  const { context, width, height } = prepareCanvas("roll-gauge");
  const radius = Math.min(width / 2 - 20, height - 36);
  const maxRoll = 1.2 * rollLimits.flip;
  if (radius <= 0) return;
  const toNeedleAngle = (roll) => -Math.PI / 2 + (clamp(roll / maxRoll, -1, 1) * Math.PI) / 2.2;
  context.translate(width / 2, radius + 16);
  context.lineWidth = 16;
  for (const [limit, color] of [
    [maxRoll, RED],
    [rollLimits.flip, "#f5b70a"],
    [rollLimits.critical, GREEN],
  ]) {
    context.beginPath();
    context.strokeStyle = color;
    context.arc(0, 0, radius, toNeedleAngle(-limit), toNeedleAngle(limit));
    context.stroke();
  }
  Object.assign(context, { fillStyle: MUTED_COLOR, font: "13px system-ui, sans-serif", textAlign: "center" });
  const label = vehicleState.isFlipped ? "off the rails" : `roll ${Math.abs(vehicleState.roll).toFixed(1)}°`;
  context.fillText(label, 0, 18);
  context.rotate(toNeedleAngle(vehicleState.roll));
  context.fillStyle = TEXT_COLOR;
  context.fill(new Path2D(`M0 -4L${radius + 8} 0L0 4a4 4 0 0 1 0 -8`));
}

export function drawView() {
  drawTrack();
  drawRollGauge();
  getElement("flip-banner").hidden = !vehicleState.isFlipped;
  if (!vehicleState.isFlipped) getElement("lap-time").value = vehicleState.lapTime.toFixed(2);
  getElement("throttle").value = vehicleState.throttle;
  if (!isManualControl) getElement("throttle-slider").value = vehicleState.throttle;
}

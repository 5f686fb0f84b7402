// Plays a run back on the map of run_report_map.js, and on a curve of the tags read.
const PLAYBACK_DURATION = 25; // s of wall time for the whole run
const MAX_TICK_MILLISECONDS = 200;

const slider = getElement("time");
const readTimes = replay.tags
  .map(([, , readTime]) => readTime)
  .filter((readTime) => readTime >= 0)
  .sort((a, b) => a - b);
let replayMap;
let isPlaying = false;
let lastTickTime = 0;

const formatTime = (t) => `${Math.floor(t / 60)}:${String(Math.floor(t % 60)).padStart(2, "0")}`;
const isAtEnd = () => slider.valueAsNumber > replay.duration - TIME_TOLERANCE;

// The fraction of tags read against time, with a cursor at t.
function drawReadCurve(t) {
  const { context, width, height } = resetCanvas(getElement("curve"));
  const timeToX = (time) => 42 + (time / replay.duration) * (width - 62);
  const fractionToY = (fraction) => 8 + (1 - fraction) * (height - 30);
  for (const fraction of [0, 0.5, 1]) {
    context.fillStyle = COLORS.background;
    context.fillRect(timeToX(0), fractionToY(fraction), timeToX(replay.duration) - timeToX(0), 1);
    context.fillStyle = COLORS.label;
    context.fillText(`${100 * fraction}%`, 0, fractionToY(fraction) + 4);
  }
  context.textAlign = "center";
  for (const fraction of [0, 0.5, 1]) {
    const time = fraction * replay.duration;
    context.fillText(formatTime(time), timeToX(time), height - 4);
  }
  const tagCount = replay.tags.length || 1;
  context.strokeStyle = COLORS.readTag;
  context.lineWidth = 2;
  context.beginPath();
  context.moveTo(timeToX(0), fractionToY(0));
  readTimes.forEach((time, index) => context.lineTo(timeToX(time), fractionToY((index + 1) / tagCount)));
  context.lineTo(timeToX(replay.duration), fractionToY(readTimes.length / tagCount));
  context.stroke();
  context.fillStyle = COLORS.robot;
  context.fillRect(timeToX(t) - 1, fractionToY(1), 2, fractionToY(0) - fractionToY(1));
}

function drawFrame() {
  const t = isAtEnd() ? replay.duration : slider.valueAsNumber;
  replayMap.draw(t);
  drawReadCurve(t);
  const readCount = readTimes.filter((readTime) => isReadBy(readTime, t)).length;
  getElement("clock").textContent = `${formatTime(t)} · ${readCount.toLocaleString("en")} tags`;
}

function setPlaying(shouldPlay) {
  if (shouldPlay && isAtEnd()) slider.value = 0;
  isPlaying = shouldPlay;
  getElement("play").textContent = shouldPlay ? "Pause" : "Play";
}

function onAnimationFrame(now) {
  if (isPlaying) {
    const dt = Math.min(now - lastTickTime, MAX_TICK_MILLISECONDS) / 1000;
    slider.valueAsNumber += dt * (replay.duration / PLAYBACK_DURATION);
    if (isAtEnd()) setPlaying(false);
    drawFrame();
  }
  lastTickTime = now;
  requestAnimationFrame(onAnimationFrame);
}

function showRegion(label) {
  setPlaying(false);
  slider.value = replay.duration;
  replayMap.showRegion(label);
  drawFrame();
  getElement("map-card").scrollIntoView({ block: "nearest" });
}

function startReplay() {
  // "report.html#t=120" opens paused at that second.
  const requestedTime = new URLSearchParams(location.hash.slice(1)).get("t");
  slider.value = requestedTime ?? replay.duration;
  setPlaying(requestedTime === null && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  getElement("play").onclick = () => setPlaying(!isPlaying);
  slider.oninput = () => {
    setPlaying(false);
    drawFrame();
  };
  for (const button of document.querySelectorAll("[data-region]")) {
    button.onclick = () => showRegion(button.dataset.region);
  }
  addEventListener("resize", drawFrame);
  drawFrame();
  requestAnimationFrame(onAnimationFrame);
}

const packedImage = new Image();
packedImage.onload = () => {
  replayMap = new ReplayMap(packedImage);
  startReplay();
};
packedImage.src = replay.cells;

// Polls the drive's status, and shows it. The page sends no commands.

import { drawMap } from "./map.js";

const POLL_PERIOD_MS = 500;
const REQUEST_TIMEOUT_MS = 5000;
const MAX_STATUS_AGE = 5; // s
const STATE_BANNERS = {
  localizing: ["Locating itself on the prior map", ""],
  covering: ["Counting", ""],
  checking_reader: ["Checking a silent antenna", "warning"],
  reentering: ["Driving back into the store", ""],
  returning: ["Returning to charge", "warning"],
  charging: ["Waiting for the battery to be charged", "warning"],
  paused: ["Paused", "warning"],
  stopping: ["Finishing", ""],
};

const getElement = (id) => document.getElementById(id);
let status = null;
let map = null;

async function fetchJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`${path}: status ${response.status}`);
  return response.json();
}

async function loadMap(version) {
  const values = await fetchJson("map");
  const image = new Image();
  image.src = values.image;
  await image.decode();
  return { ...values, image, version };
}

function formatDuration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function showBanner(text, level) {
  const banner = getElement("banner");
  if (banner.textContent !== text) banner.textContent = text;
  banner.className = level;
}

function selectBanner({ stop_reason: stopReason, explanation, fault, state, age }) {
  if (stopReason === "complete") return ["Coverage is complete. The report has the verdict.", "success"];
  if (stopReason) return [`The count has ended. ${explanation}`, "error"];
  if (age > MAX_STATUS_AGE) return [`The drive has not responded for ${formatDuration(age)}`, "error"];
  if (fault) return [`Standing still because ${fault}`, "error"];
  return STATE_BANNERS[state] ?? [state, ""];
}

function createCheckItem({ component, is_ready: isReady, message }) {
  const item = document.createElement("li");
  const detail = document.createElement("span");
  detail.textContent = message;
  item.className = isReady ? "" : "error";
  item.append(component, detail);
  return item;
}

function showStatus() {
  if (!status) return;
  const { time_left: timeLeft, battery_charge: charge } = status;
  showBanner(...selectBanner(status));
  getElement("tag-count").textContent = status.tag_count.toLocaleString("en");
  getElement("run-time").textContent = formatDuration(status.run_time);
  getElement("time-left").textContent = timeLeft === null ? "–" : formatDuration(timeLeft);
  getElement("battery-figure").hidden = charge === null;
  getElement("battery").textContent = `${Math.round(100 * charge)}%`;
  getElement("checks").replaceChildren(...status.checks.map(createCheckItem));
  drawMap(getElement("map"), map, status);
}

async function pollStatus() {
  try {
    status = await fetchJson("status");
    if (status?.map_version && status.map_version !== map?.version) map = await loadMap(status.map_version);
    showStatus();
  } catch {
    if (!status?.stop_reason) showBanner("Not connected to the drive", "error");
  }
  setTimeout(pollStatus, POLL_PERIOD_MS);
}

addEventListener("resize", () => drawMap(getElement("map"), map, status));
pollStatus();

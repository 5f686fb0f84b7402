// Entry point: tabs, toolbar and the WebSocket connection. The simulation runs on the server.
import { resetInputs, setInputMode } from "./controls.js";
import { getElement, showProgress, showStatus } from "./page.js";
import * as raceView from "./race.js";
import * as teachView from "./teach.js";

const DOUBLE_CLICK_GUARD_MS = 700; // the buttons that replace Stop are disabled for this time
const RECONNECT_DELAY_MS = 1000;
const EPISODE_POLL_INTERVAL_MS = 500;
const EPISODE_STATUS_TEXT = {
  open: "Waiting for the server to save the episode…",
  undecided: "The episode is set aside, in the directory “undecided”.",
  kept: "The episode was kept.",
  missing: "The episode was not saved in this server's output directory.",
};

const pageData = document.body.dataset; // `tab` and `state` select the visible elements in style.css
const tabButtons = [...document.querySelectorAll("nav button")];
let socket;
let serverConfig;
let activeRequest = null; // type of the request that the server is executing
let openEpisodeId = null; // the episode whose outcome has not been reported to the user
let needsRedraw = true;

const sendMessage = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
const getActiveView = () => (pageData.tab === "teach" ? teachView : raceView);
const getName = () => getElement("name").value.trim();
const getSelectedTrack = () => serverConfig.tracks[getElement("track-select").selectedIndex];

// `state` is "disconnected", "idle", "busy" or "reviewing" (an episode is waiting for Keep or Discard).
function setState(state) {
  pageData.state = state;
  showProgress(null);
  for (const button of tabButtons) button.disabled = state !== "idle";
}

function startRequest(type) {
  const name = getName();
  if (["practise", "race", "teach"].includes(type) && !name) {
    showStatus("Give your name first.", true);
    getElement("name").focus();
    return;
  }
  activeRequest = type;
  if (["practise", "race", "watch"].includes(type))
    raceView.resetView(getSelectedTrack().outline, type !== "watch");
  setState("busy");
  showStatus(type === "prepare" ? "The learner is driving its runs…" : "Getting ready…");
  sendMessage({
    type,
    name,
    track: getSelectedTrack().name,
    store: getElement("store").value,
    view: getElement("view").value,
  });
  if (type === "watch") setInputMode("watch", sendMessage);
}

function showTab(tabName) {
  pageData.tab = tabName;
  for (const button of tabButtons) button.ariaCurrent = button.dataset.targetTab === tabName ? "page" : null;
  showStatus("");
  raceView.resetView(getSelectedTrack().outline, tabName !== "learner");
  if (tabName === "results") startRequest("prepare");
  needsRedraw = true;
}

// Replace the options of `select`, and keep its value if that is still among them.
function replaceOptions(select, options) {
  const previousValue = select.value;
  select.replaceChildren(...options);
  if (options.some(({ value }) => value === previousValue)) select.value = previousValue;
}

// Request and show the status of the episode that was open when the connection closed.
async function reportEpisodeStatus() {
  const episodeId = openEpisodeId;
  if (episodeId === null) return;
  let status;
  try {
    ({ status } = await (await fetch(`episodes/${episodeId}`)).json());
  } catch {
    return; // the next connection repeats the request
  }
  if (episodeId !== openEpisodeId || pageData.state !== "idle") return;
  showStatus(`The connection was lost. ${EPISODE_STATUS_TEXT[status]}`, true);
  if (status === "open") setTimeout(reportEpisodeStatus, EPISODE_POLL_INTERVAL_MS);
  else openEpisodeId = null;
}

function onServerConfig({ tracks, stores, laps: timedLapCount, learnerLaps: learnerLapCount }) {
  serverConfig = { tracks, timedLapCount, learnerLapCount };
  activeRequest = null;
  replaceOptions(
    getElement("track-select"),
    tracks.map(({ name, real: isReal }) => new Option(isReal ? "the real vehicle" : name, name)),
  );
  replaceOptions(
    getElement("store"),
    stores.map((name) => new Option(name)),
  );
  getElement("race").textContent = `${timedLapCount} timed laps`;
  setState("idle");
  showTab(pageData.tab);
  reportEpisodeStatus();
}

function onReady({ atStart: isAtStart = true, episodeId = null }) {
  openEpisodeId = episodeId;
  showProgress(["race", "watch"].includes(activeRequest) ? 0 : null);
  const name = getName();
  const prompts = {
    practise: `${name}, practise for as long as you like.`,
    race: `${name}, the clock starts when you do.`,
    watch: `Exploring, on lap 1 of ${serverConfig.learnerLapCount}.`,
  };
  if (!isAtStart && activeRequest !== "watch")
    showStatus(`${name}, drive to the start line. Your first lap begins there.`);
  else showStatus(prompts[activeRequest] ?? `${name}, read every tag.`);
  if (activeRequest !== "watch") setInputMode(activeRequest === "teach" ? "steer" : "throttle", sendMessage);
}

function onLap({ number: lapNumber, outcome }) {
  const { timedLapCount, learnerLapCount } = serverConfig;
  if (activeRequest === "race") {
    const restartHint = outcome === "flipped" ? " The clock restarts when you do." : "";
    showStatus(`${lapNumber} of ${timedLapCount} laps driven.${restartHint}`);
    showProgress(lapNumber / timedLapCount);
  } else if (activeRequest === "watch") {
    const lapCount = Math.max(learnerLapCount, lapNumber);
    showStatus(`${lapNumber} of ${lapCount} laps driven.`);
    showProgress(lapNumber / lapCount);
  }
}

function loadResults() {
  const query = new URLSearchParams({ track: getSelectedTrack().name });
  if (getName()) query.set("name", getName());
  getElement("results").src = `comparison?${query}`;
}

function onRequestEnded({
  error: errorMessage,
  episode: episodeResult,
  kept: keptCount,
  command: trainingCommand,
}) {
  setInputMode(null);
  const buttons = document.querySelectorAll(".toolbar button:not(#stop)");
  for (const button of buttons) button.disabled = true;
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), DOUBLE_CLICK_GUARD_MS);
  setState(episodeResult || (errorMessage && activeRequest === "keep") ? "reviewing" : "idle");
  if (pageData.state === "idle") openEpisodeId = null;
  if (errorMessage) {
    showStatus(errorMessage, true);
  } else if (episodeResult) {
    showStatus(
      `You read ${episodeResult.read} of ${episodeResult.total} tags. Should the robot learn from this?`,
    );
  } else if (trainingCommand) {
    showStatus(
      `${activeRequest === "keep" ? "Kept" : "Discarded"}. Episodes kept in this store: ${keptCount}.`,
    );
    getElement("training-hint").hidden = !keptCount;
    getElement("training-command").textContent = trainingCommand;
  } else {
    const hasSavedLaps = getElement("laps").firstChild && activeRequest !== "prepare";
    showStatus(hasSavedLaps ? "Every lap is saved. See Results." : "");
  }
  if (activeRequest === "prepare") loadResults();
  activeRequest = null;
}

// Keyed by the `type` of the server's message.
const messageHandlers = {
  config: onServerConfig,
  inputReset: resetInputs,
  ready: onReady,
  lap: onLap,
  progress: ({ fraction }) => showProgress(fraction),
  rejected: ({ error: errorMessage }) => showStatus(errorMessage, true),
  ended: onRequestEnded,
};

function connectSocket() {
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    getActiveView().messageHandlers[message.type]?.(message);
    messageHandlers[message.type]?.(message);
    needsRedraw = true;
  };
  // The active request is not resumed after a reconnection.
  socket.onclose = () => {
    setInputMode(null);
    setState("disconnected");
    showStatus("The connection is lost, and everything has stopped. Trying again…", true);
    setTimeout(connectSocket, RECONNECT_DELAY_MS);
  };
}

function renderFrame() {
  if (needsRedraw) getActiveView().drawView();
  needsRedraw = false;
  requestAnimationFrame(renderFrame);
}

for (const button of tabButtons) button.onclick = () => showTab(button.dataset.targetTab);
for (const type of ["practise", "race", "watch", "teach", "keep", "discard"]) {
  getElement(type).onclick = () => startRequest(type);
}
getElement("stop").onclick = () => sendMessage({ type: "stop" });
getElement("track-select").onchange = () => showTab(pageData.tab);
getElement("name").onchange = () => pageData.tab === "results" && loadResults();
addEventListener("keydown", ({ key }) => key === "Escape" && sendMessage({ type: "stop" }));
addEventListener("resize", () => (needsRedraw = true));
addEventListener("beforeunload", (event) => {
  if (pageData.state === "reviewing" || activeRequest === "teach") event.preventDefault();
});
setState("disconnected");
connectSocket();
renderFrame();

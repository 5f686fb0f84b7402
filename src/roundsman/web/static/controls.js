// Merges keyboard, pointer and gamepad input into one (forward, turn) command, each from -1 to 1.
// All inputs are reset when the page loses focus or visibility.
import { clamp, getElement } from "./page.js";

const POLL_INTERVAL_MS = 10;
const HEARTBEAT_INTERVAL_MS = 50; // must stay well below the server's input timeout

const MAX_THROTTLE = 255;
const THROTTLE_RAMP_RATE = 200; // throttle units per second while a key is pressed
const DEAD_ZONE = 0.12;
const KEY_DIRECTIONS = {
  ArrowUp: "up",
  KeyW: "up",
  ArrowDown: "down",
  KeyS: "down",
  ArrowLeft: "left",
  KeyA: "left",
  ArrowRight: "right",
  KeyD: "right",
};

const slider = getElement("throttle-slider");
const joystick = getElement("joystick");
const pressedDirections = new Set();
let inputMode = null;
let throttle = 0;
let joystickAxes = [0, 0];
let isGamepadActive = false;
let isGamepadArmed = false;
let sliderPointerId = null;
let isSliderLocked = false; // true until the pointer that was down at the last reset is lifted
let sendMessage = () => {};
let lastCommand = "";
let lastSendTime = 0;
let lastPollTime = 0;

// `mode` is "throttle" (vehicle), "steer" (robot), "watch" (heartbeat only) or null (nothing is sent).
export function setInputMode(mode, messageSender = sendMessage) {
  inputMode = mode;
  sendMessage = messageSender;
  resetInputs();
}

export function resetInputs() {
  pressedDirections.clear();
  isSliderLocked = sliderPointerId !== null;
  throttle = 0;
  joystickAxes = [0, 0];
  isGamepadActive = false;
  isGamepadArmed = false;
  pollInputs(true);
}

const applyDeadZone = (value) =>
  Math.abs(value) > DEAD_ZONE ? (value - Math.sign(value) * DEAD_ZONE) / (1 - DEAD_ZONE) : 0;
const readKeyAxis = (positive, negative) => pressedDirections.has(positive) - pressedDirections.has(negative);

// Return [forward, turn]. After a reset both are 0 until the gamepad has been read in its neutral position.
function readGamepad() {
  const gamepad = [...(navigator.getGamepads?.() ?? [])].find((candidate) => candidate?.connected);
  if (!gamepad) {
    if (isGamepadActive) throttle = 0;
    isGamepadActive = false;
    isGamepadArmed = false;
    return [0, 0];
  }
  const trigger = gamepad.buttons[7]?.value ?? 0;
  const axes = [
    trigger > 0.02 ? trigger : applyDeadZone(-(gamepad.axes[1] ?? 0)),
    applyDeadZone(-(gamepad.axes[0] ?? 0)),
  ];
  isGamepadArmed ||= !axes.some(Boolean);
  return isGamepadArmed ? axes : [0, 0];
}

// Return [forward, turn], after advancing the throttle ramp by `dt` seconds.
function computeCommand(dt) {
  const [forward, turn] = readGamepad();
  if (inputMode === "steer") {
    return [
      readKeyAxis("up", "down") || joystickAxes[0] || forward,
      readKeyAxis("left", "right") || joystickAxes[1] || turn,
    ];
  }
  if (inputMode !== "throttle") return [0, 0];
  if (forward || isGamepadActive) throttle = MAX_THROTTLE * Math.max(forward, 0);
  isGamepadActive = Boolean(forward);
  throttle = clamp(throttle + readKeyAxis("up", "down") * THROTTLE_RAMP_RATE * dt, 0, MAX_THROTTLE);
  return [Math.round(throttle) / MAX_THROTTLE, 0];
}

// Update the widgets, and send the command if it changed, a heartbeat is due, or `forceSend` is true.
function pollInputs(forceSend = false) {
  const now = performance.now();
  const [forward, turn] = document.hidden ? [0, 0] : computeCommand(Math.min(now - lastPollTime, 100) / 1000);
  lastPollTime = now;
  if (inputMode !== "watch") slider.value = throttle;
  getElement("joystick-knob").style.translate =
    inputMode === "steer" ? `${-68 * turn}px ${-68 * forward}px` : "";
  const command = `${forward} ${turn}`;
  const isSendDue =
    command !== lastCommand || (now - lastSendTime > HEARTBEAT_INTERVAL_MS && !document.hidden);
  if (inputMode && (forceSend || isSendDue)) {
    lastCommand = command;
    lastSendTime = now;
    const playbackSpeed = Number(getElement("playback-speed").value);
    sendMessage({ type: "controls", forward, turn, playbackSpeed });
  }
}

addEventListener("keydown", (event) => {
  if (!["throttle", "steer"].includes(inputMode) || event.ctrlKey || event.metaKey || event.altKey) return;
  const digitMatch = event.code.match(/^(?:Digit|Numpad)(\d)$/);
  if (event.code === "Space") resetInputs();
  else if (event.repeat) {
    // Auto-repeat is not a new key press: it must not restore an input that was reset.
    if (digitMatch || KEY_DIRECTIONS[event.code] || event.target === slider) event.preventDefault();
    return;
  } else if (digitMatch) throttle = (MAX_THROTTLE * digitMatch[1]) / 9;
  else if (KEY_DIRECTIONS[event.code]) pressedDirections.add(KEY_DIRECTIONS[event.code]);
  else return;
  event.preventDefault();
  pollInputs();
});
addEventListener("keyup", (event) => {
  pollInputs(); // apply the throttle ramp up to the key's release
  pressedDirections.delete(KEY_DIRECTIONS[event.code]);
  pollInputs();
});

slider.onpointerdown = (event) => {
  sliderPointerId = event.pointerId;
  isSliderLocked = false;
};
addEventListener("pointerup", (event) => {
  if (event.pointerId !== sliderPointerId) return;
  sliderPointerId = null;
  isSliderLocked = false;
});
slider.oninput = () => {
  if (!isSliderLocked) throttle = inputMode === "throttle" ? slider.valueAsNumber : 0;
  pollInputs();
};

function onJoystickPointer(event) {
  if (event.type === "pointerdown") joystick.setPointerCapture(event.pointerId);
  if (!joystick.hasPointerCapture(event.pointerId)) return;
  const bounds = joystick.getBoundingClientRect();
  const normalizeOffset = (offset) => applyDeadZone(clamp(offset / (0.35 * bounds.width), -1, 1));
  joystickAxes = [
    normalizeOffset(bounds.y + bounds.height / 2 - event.clientY),
    normalizeOffset(bounds.x + bounds.width / 2 - event.clientX),
  ];
  pollInputs();
}
joystick.onpointerdown = onJoystickPointer;
joystick.onpointermove = onJoystickPointer;
joystick.onlostpointercapture = () => {
  joystickAxes = [0, 0];
  pollInputs();
};

for (const eventType of ["blur", "pagehide", "gamepaddisconnected"]) addEventListener(eventType, resetInputs);
document.addEventListener("visibilitychange", resetInputs);
setInterval(pollInputs, POLL_INTERVAL_MS);

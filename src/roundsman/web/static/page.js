// DOM and canvas utilities shared by all tabs.
export const getElement = (id) => document.getElementById(id);

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export function showStatus(text, isError = false) {
  getElement("status").textContent = text;
  getElement("status").classList.toggle("error", isError);
}

// `fraction` is from 0 to 1, or null to hide the bar.
export function showProgress(fraction) {
  getElement("progress").hidden = fraction === null;
  getElement("progress").value = fraction ?? 0;
}

// Clear the canvas and match its resolution to the display. The returned context and size use CSS pixels.
export function prepareCanvas(id) {
  const canvas = getElement(id);
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  const pixelWidth = Math.round(width * devicePixelRatio);
  const pixelHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    canvas.width = pixelWidth;
    canvas.height = pixelHeight;
  }
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

// Return the transform from meters (y up) to CSS pixels that fits `points` inside `margin` pixels.
export function fitViewport(points, { width, height }, margin) {
  const min = [Infinity, Infinity];
  const max = [-Infinity, -Infinity];
  for (const point of points) {
    for (const axis of [0, 1]) {
      min[axis] = Math.min(min[axis], point[axis]);
      max[axis] = Math.max(max[axis], point[axis]);
    }
  }
  const scale = Math.max(
    Math.min((width - 2 * margin) / (max[0] - min[0]), (height - 2 * margin) / (max[1] - min[1])),
    0,
  );
  const toPixels = (x, y) => [
    width / 2 + (x - (min[0] + max[0]) / 2) * scale,
    height / 2 - (y - (min[1] + max[1]) / 2) * scale,
  ];
  return { toPixels, scale };
}

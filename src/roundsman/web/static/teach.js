// The view of the Teach tab: the store's ground truth, or the robot's occupancy and coverage maps.
import { BLUE, GREEN, MUTED_COLOR, ORANGE, TEXT_COLOR } from "./colors.js";
import { clamp, fitViewport, getElement, prepareCanvas } from "./page.js";

const TRAJECTORY_SPACING = 0.3; // minimum distance between stored positions, in meters

let episode = null; // has `walls`, `posts` and `tags` only in the ground-truth view
let robotState = null;
let maps = null;
let readTagIndices = new Set();
let trajectory = [];

// Keyed by the `type` of the server's message.
export const messageHandlers = {
  ready(message) {
    episode = message;
    robotState = null;
    maps = null;
    readTagIndices = new Set();
    trajectory = [];
    getElement("coverage-panel").hidden = Boolean(episode.walls);
    getElement("map-caption").textContent = episode.walls
      ? "Tags turn from orange to green when read"
      : "Occupancy map";
  },
  read({ tags: tagIndices }) {
    for (const tagIndex of tagIndices) readTagIndices.add(tagIndex);
  },
  frame({ pose, read: readCount, collisions: collisionCount, clock: elapsedTime }) {
    robotState = { pose, readCount, collisionCount, elapsedTime };
    const [x, y] = pose;
    const lastPosition = trajectory.at(-1);
    if (!lastPosition || Math.hypot(x - lastPosition[0], y - lastPosition[1]) > TRAJECTORY_SPACING) {
      trajectory.push([x, y]);
    }
  },
  async maps({ x0, y0, resolution, occupancy: occupancyUrl, coverage: coverageUrl }) {
    const occupancyImage = Object.assign(new Image(), { src: occupancyUrl });
    const coverageImage = Object.assign(new Image(), { src: coverageUrl });
    await Promise.all([occupancyImage.decode(), coverageImage.decode()]);
    maps = { origin: [x0, y0], resolution, occupancyImage, coverageImage };
  },
};

// Draw the walls, posts and tags, and return the viewport.
function drawStore(canvas) {
  const { context } = canvas;
  const wallEndpoints = episode.walls.flatMap(([x0, y0, x1, y1]) => [
    [x0, y0],
    [x1, y1],
  ]);
  const viewport = fitViewport(wallEndpoints, canvas, 10);
  Object.assign(context, { strokeStyle: TEXT_COLOR, lineWidth: 2, fillStyle: "#b8c0c9" });
  for (const [x0, y0, x1, y1] of episode.walls) {
    context.moveTo(...viewport.toPixels(x0, y0));
    context.lineTo(...viewport.toPixels(x1, y1));
  }
  context.stroke();
  for (const [x, y, radius] of episode.posts) {
    context.beginPath();
    context.arc(...viewport.toPixels(x, y), Math.max(radius * viewport.scale, 1.5), 0, 2 * Math.PI);
    context.fill();
  }
  const tagSize = clamp(viewport.scale / 5, 2, 4);
  episode.tags.forEach(([x, y], tagIndex) => {
    const [pixelX, pixelY] = viewport.toPixels(x, y);
    context.fillStyle = readTagIndices.has(tagIndex) ? GREEN : ORANGE;
    context.fillRect(pixelX - tagSize / 2, pixelY - tagSize / 2, tagSize, tagSize);
  });
  return viewport;
}

// Draw `image`, which has one pixel for each map cell, and return the viewport.
function drawMap(canvas, image) {
  const { context } = canvas;
  const [minX, minY] = maps.origin;
  const mapWidth = image.width * maps.resolution;
  const mapHeight = image.height * maps.resolution;
  const viewport = fitViewport([maps.origin, [minX + mapWidth, minY + mapHeight]], canvas, 0);
  Object.assign(context, { fillStyle: "#dde1e6", imageSmoothingEnabled: false });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(
    image,
    ...viewport.toPixels(minX, minY + mapHeight),
    mapWidth * viewport.scale,
    mapHeight * viewport.scale,
  );
  return viewport;
}

function drawRobot({ context }, { toPixels, scale }) {
  const [x, y, yaw] = robotState.pose;
  const [pixelX, pixelY] = toPixels(x, y);
  const pixelRadius = Math.max(episode.radius * scale, 6);
  Object.assign(context, { strokeStyle: `${BLUE}66`, lineWidth: 1.5, fillStyle: BLUE });
  context.beginPath();
  for (const position of trajectory) context.lineTo(...toPixels(...position));
  context.stroke();
  context.beginPath();
  context.moveTo(pixelX + 2.2 * pixelRadius * Math.cos(yaw), pixelY - 2.2 * pixelRadius * Math.sin(yaw));
  context.arc(pixelX, pixelY, pixelRadius, 1 - yaw, -1 - yaw);
  context.fill();
}

export function drawView() {
  const mapCanvas = prepareCanvas("map-canvas");
  if (!robotState) {
    const { context, width, height } = mapCanvas;
    Object.assign(context, {
      fillStyle: MUTED_COLOR,
      font: "16px system-ui, sans-serif",
      textAlign: "center",
    });
    context.fillText("Show the robot how to count a store.", width / 2, height / 2);
    return;
  }
  if (episode.walls) drawRobot(mapCanvas, drawStore(mapCanvas));
  else if (maps) {
    const coverageCanvas = prepareCanvas("coverage-canvas");
    drawRobot(mapCanvas, drawMap(mapCanvas, maps.occupancyImage));
    drawRobot(coverageCanvas, drawMap(coverageCanvas, maps.coverageImage));
  }
  const { readCount, collisionCount, elapsedTime } = robotState;
  getElement("tag-count").value = episode.tags ? `${readCount}/${episode.tags.length}` : readCount;
  getElement("collision-count").value = collisionCount;
  getElement("elapsed-time").value = Math.floor(elapsedTime);
}

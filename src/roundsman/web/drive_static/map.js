// Draws the map, the tags, the path and the robot. Positions are in meters, and y points up.

const ROBOT_SIZE = 9; // CSS pixels
const TAG_SIZE = 3; // CSS pixels

export function drawMap(canvas, map, status) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  if (!map) return;
  const context = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const { image, origin, resolution } = map;
  const cellSize = Math.min(width / image.width, height / image.height);
  const left = (width - image.width * cellSize) / 2;
  const top = (height - image.height * cellSize) / 2;
  const scale = cellSize / resolution;
  const toPixels = ([x, y]) => [left + (x - origin[0]) * scale, height - top - (y - origin[1]) * scale];

  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingEnabled = cellSize < 1;
  context.drawImage(image, left, top, image.width * cellSize, image.height * cellSize);
  context.fillStyle = style.getPropertyValue("--tag-color");
  for (const [x, y] of map.tag_positions.map(toPixels)) {
    context.fillRect(x - TAG_SIZE / 2, y - TAG_SIZE / 2, TAG_SIZE, TAG_SIZE);
  }

  context.fillStyle = context.strokeStyle = style.getPropertyValue("--robot-color");
  context.lineWidth = 2;
  context.beginPath();
  for (const point of status.path) context.lineTo(...toPixels(point));
  context.stroke();
  if (!status.pose) return;
  context.translate(...toPixels(status.pose));
  context.rotate(-status.pose[2]);
  context.scale(ROBOT_SIZE, ROBOT_SIZE);
  context.fill(new Path2D("M 1.3 0 L -0.9 0.9 L -0.4 0 L -0.9 -0.9 Z"));
}

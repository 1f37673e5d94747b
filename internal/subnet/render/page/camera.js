// The camera. A fabric is far wider than tall, so each axis has its own scale, which stops growing once it is legible.

const canvas = $("map");
const BOX = {width: 150, switch: 28, host: 18, indent: 16}, MAX_SCALE = 1.3, MARGIN = {left: rows.length ? 64 : 16, other: 16};
const extent = axis => boxed.reduce(([low, high], n) => [Math.min(low, n[axis]), Math.max(high, n[axis])], [boxed[0]?.[axis] ?? 0, 0]);
const [left, right] = extent("x"), [upper, lower] = extent("y");
const world = { // with room for the cables that curve round the outside
  x: (left + right) / 2, y: (upper + lower) / 2, width: right - left + BOX.width + (rows.length ? 20 : 90), height: lower - upper + 110,
};
const view = {x: world.x, y: world.y, zoom: 1};

function updateView() {
  view.width = canvas.clientWidth;
  view.height = canvas.clientHeight;
  const room = {x: Math.max(view.width - MARGIN.left - MARGIN.other, 1), y: Math.max(view.height - 2 * MARGIN.other, 1)};
  const fit = {x: room.x / world.width, y: room.y / world.height};
  view.legible = 1 / Math.min(fit.x, fit.y, 1);
  view.zoom = Math.min(Math.max(view.zoom, 1), view.legible * MAX_SCALE);
  view.kx = Math.min(fit.x * view.zoom, MAX_SCALE);
  view.ky = Math.min(fit.y * view.zoom, Math.max(Math.min(fit.y, MAX_SCALE), 1));
  for (const [axis, size, k] of [["x", world.width, view.kx], ["y", world.height, view.ky]]) {
    const slack = Math.max(size - room[axis] / k, 0) / 2;
    view[axis] = Math.min(Math.max(view[axis], world[axis] - slack), world[axis] + slack);
  }
  view.cx = MARGIN.left + room.x / 2;
  view.cy = view.height / 2;
}

const screenX = x => (x - view.x) * view.kx + view.cx, screenY = y => (y - view.y) * view.ky + view.cy;

function boxOf(node) {
  const indent = node.parent ? BOX.indent * view.kx : 0;
  const w = BOX.width * view.kx - indent, h = (isSwitch(node) ? BOX.switch : BOX.host) * view.ky;
  return {x: screenX(node.x) - BOX.width * view.kx / 2 + indent, y: screenY(node.y) - h / 2, w, h};
}

function zoomBy(factor, x = view.cx, y = view.cy) {
  const {kx, ky} = view;
  view.zoom *= factor;
  const at = {x: view.x + (x - view.cx) / kx, y: view.y + (y - view.cy) / ky};
  updateView();
  view.x = at.x - (x - view.cx) / view.kx;
  view.y = at.y - (y - view.cy) / view.ky;
  redraw();
}

function nodeAt(x, y) {
  let best = null, nearest = 5;
  for (const node of boxed) {
    const b = boxOf(node), distance = Math.hypot(Math.max(b.x - x, x - b.x - b.w, 0), Math.max(b.y - y, y - b.y - b.h, 0));
    if (distance < nearest) [best, nearest] = [node, distance];
  }
  return best;
}

// Drawing the fabric on the canvas.

const pen = canvas.getContext("2d"), font = size => `${size}px system-ui, sans-serif`;
let colors, scheduled = false;

pen.font = font(12);
const widestLabel = boxed.reduce((widest, node) => Math.max(widest, pen.measureText(node.label).width), 1);

function redraw() {
  updateView();
  if (!scheduled) requestAnimationFrame(() => { scheduled = false; draw(); });
  scheduled = true;
}

function readColors() {
  const style = getComputedStyle(document.documentElement);
  const names = ["back", "ink", "dim", "link", "accent", "switch", "adapter", "router", "aggregation", "match", ...CLASSES.map(c => c.name)];
  colors = Object.fromEntries(names.map(name => [name, style.getPropertyValue("--" + name)]));
  redraw();
}

function draw() {
  const ratio = devicePixelRatio;
  canvas.width = view.width * ratio;
  canvas.height = view.height * ratio;
  pen.scale(ratio, ratio);
  pen.textBaseline = "middle";
  for (const node of boxed) {
    const b = node.box = boxOf(node);
    node.inColumn = b.x + b.w > 0 && b.x < view.width;
    node.visible = node.inColumn && b.y + b.h > 0 && b.y < view.height;
  }
  drawLinks();
  const visible = boxed.filter(n => n.visible);
  pen.font = font(Math.max(9, Math.min(12, 14 * view.ky, 12 * (BOX.width - BOX.indent) * view.kx / widestLabel)));
  visible.forEach(drawNode);
  pen.font = font(12);
  drawLandmarks(visible);
  for (const [style, marked] of byMark(visible)) drawMarks(marked, style);
  for (const [style, ports] of byMark(visible.flatMap(n => n.ports.filter(p => p.n > 0 && !p.far)))) ports.forEach(p => drawStub(p, style));
  for (const {drawnAs} of state.matches) if (drawnAs.visible && isSmall(drawnAs.box)) drawDot(drawnAs.box, colors.accent, 4.5);
  if (state.node) drawOutline(state.node.drawnAs.box, colors.accent, 2, 3);
  drawTierNames();
  for (const node of new Set([state.node?.drawnAs, state.hover])) if (node?.visible && node.shown !== node.name) drawCallout(node);
}

// byMark returns each class with the parts that it marks. The most prominent comes last, so that it is drawn on top.
const byMark = parts => CLASSES.map((style, i) => [style, parts.filter(part => part.mark === i)]).reverse();
const isSmall = box => box.w < 20 || box.h < 5;
const isCrowded = marked => marked.length > 200; // thick lines or dots would merge into one area

function drawLinks() {
  // A cable with neither end in sight tells nothing. The more there are, the fainter each is, and past a point only some are drawn.
  const shown = links.filter(l => l.a.inColumn || l.b.inColumn), hangs = l => l.b.parent === l.a;
  const long = shown.filter(l => !hangs(l)), step = Math.ceil(long.length / 5000);
  const alpha = Math.min(0.7, Math.max(0.07, 5 / Math.sqrt(long.length))) * (state.node ? 0.5 : 1);
  strokeLinks(long.filter((_, i) => i * 0.6180339887 % 1 < 1 / step), colors.link, 1 / devicePixelRatio, alpha);
  if (view.kx > 0.15) strokeLinks(shown.filter(hangs), colors.link, 1, 0.7);
  const chosen = (state.port ? [state.port] : state.node?.ports ?? []).flatMap(p => p.link ?? []);
  strokeLinks(chosen, colors.accent, state.port ? 7 : 1.5, state.port ? 0.6 : 1);
  for (const [{name, lineWidth}, marked] of byMark(shown)) {
    const crowded = isCrowded(marked);
    strokeLinks(marked, colors[name], crowded ? 1 / devicePixelRatio : lineWidth, crowded ? Math.max(alpha, 0.2) : 1);
  }
}

function strokeLinks(list, color, width, alpha) {
  Object.assign(pen, {strokeStyle: color, lineWidth: width, globalAlpha: alpha});
  for (const link of list) { // one path of them all is much slower
    pen.beginPath();
    trace(link);
    pen.stroke();
  }
  pen.globalAlpha = 1;
}

function trace({a, b, shift}) {
  const p = a.box, q = b.box, {kx, ky} = view, midX = r => r.x + r.w / 2 + shift * kx, midY = r => r.y + r.h / 2 + shift * ky;
  if (b.parent === a && a.x !== b.x) { // to the column beside a spine, and up its side
    const x = q.x - (BOX.indent / 2 + shift) * kx;
    pen.moveTo(p.x + p.w, midY(p));
    pen.lineTo(x, midY(p));
    pen.lineTo(x, midY(q));
    pen.lineTo(q.x, midY(q));
  } else if (b.parent === a) { // down the side of the column
    const x = p.x + (BOX.indent / 2 - shift) * kx;
    pen.moveTo(x, p.y + p.h);
    pen.lineTo(x, midY(q));
    pen.lineTo(q.x, midY(q));
  } else if (a.y === b.y && a !== b && Math.abs(a.x - b.x) < 1.5 * BOX.width && !rows.length) { // next to each other
    pen.moveTo(midX(p), midY(p));
    pen.lineTo(midX(q), midY(q));
  } else if (a.y === b.y) { // over those in between
    const y = p.y - (Math.min(50, 25 + Math.abs(a.x - b.x) / 40) + shift) * ky, loop = a === b ? 20 * kx : 0;
    pen.moveTo(midX(p) - loop, p.y);
    pen.bezierCurveTo(midX(p) - loop, y, midX(q) + loop, y, midX(q) + loop, q.y);
  } else if (a.x === b.x && !rows.length) { // round the hosts in between
    const x = p.x + p.w + (Math.min(60, 10 + Math.abs(a.y - b.y) / 10) + shift) * kx;
    pen.moveTo(p.x + p.w, midY(p));
    pen.bezierCurveTo(x, midY(p), x, midY(q), q.x + q.w, midY(q));
  } else if (b.parent) { // a host's second switch
    pen.moveTo(a.x < b.x ? p.x + p.w : p.x, p.y + p.h);
    pen.lineTo(a.x < b.x ? q.x : q.x + q.w, midY(q));
  } else {
    pen.moveTo(midX(p), a.y < b.y ? p.y + p.h : p.y);
    pen.lineTo(midX(q), a.y < b.y ? q.y : q.y + q.h);
  }
}

function drawNode(node) {
  const {x, y, w, h} = node.box, strip = node.hasAggregation ? 7 * view.kx : 0, room = w - strip - 8;
  pen.fillStyle = state.matches.has(node) ? colors.match : colors[node.type] ?? colors.adapter;
  pen.fillRect(x, y, Math.max(w, 1), Math.max(h, 1));
  pen.fillStyle = colors.aggregation;
  if (strip) pen.fillRect(x + w - strip, y, strip, h);
  // A label is narrowed or left out, but never cut: the rest might be that of another node too.
  const fits = h >= 8 && room >= 12 && (view.kx > 0.7 || 0.75 * pen.measureText(node.label).width <= room);
  node.shown = fits ? node.label : "";
  pen.fillStyle = colors.ink;
  if (fits) pen.fillText(node.label, x + 4, y + h / 2 + 0.5, room);
}

// drawMarks keeps marked nodes in sight however small their boxes are.
function drawMarks(marked, {name, lineWidth, radius}) {
  for (const {box} of marked) {
    if (!isSmall(box)) drawOutline(box, colors[name], lineWidth, 0);
    else if (isCrowded(marked)) drawOutline(box, colors[name], 1, 0);
    else drawDot(box, colors[name], radius);
  }
}

function drawOutline({x, y, w, h}, color, width, gap) {
  Object.assign(pen, {strokeStyle: color, lineWidth: width});
  pen.strokeRect(x - gap, y - gap, w + 2 * gap, h + 2 * gap);
}

// drawStub draws a port that leads nowhere as a short line that ends in a cross: above a switch, and to the right of a host.
function drawStub(port, {name, lineWidth}) {
  const {node} = port, {x, y, w, h} = node.box, arm = 3.5;
  if (isSmall(node.box)) return;
  const along = x + w * port.n / (node.ports.at(-1).n + 1);
  const [from, to] = isSwitch(node) ? [[along, y], [along, y - 16]] : [[x + w, y + h / 2], [x + w + 11, y + h / 2]];
  if (port === state.port) drawDot({x: to[0], y: to[1], w: 0, h: 0}, colors.match, 8);
  Object.assign(pen, {strokeStyle: colors[name], lineWidth: Math.min(lineWidth, 2)});
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  for (const slope of [arm, -arm]) {
    pen.moveTo(to[0] - arm, to[1] - slope);
    pen.lineTo(to[0] + arm, to[1] + slope);
  }
  pen.stroke();
}

function drawDot({x, y, w, h}, color, radius) {
  pen.beginPath();
  pen.arc(x + w / 2, y + h / 2, radius, 0, 2 * Math.PI);
  Object.assign(pen, {fillStyle: color, strokeStyle: colors.back, lineWidth: 1});
  pen.fill();
  pen.stroke();
}

function drawCallout(node) {
  const {name, box} = node, above = isSwitch(node) ? 48 : 26; // clear of the ports that drawStub draws
  const width = Math.min(pen.measureText(name).width + 12, view.width - 4);
  const x = Math.max(2, Math.min(box.x + (box.w - width) / 2, view.width - width - 2)), y = Math.max(2, box.y - above);
  pen.fillStyle = colors.ink;
  pen.fillRect(x, y, width, 21);
  pen.fillStyle = colors.back;
  pen.fillText(name, x + 6, y + 11, width - 12);
}

// drawLandmarks names a switch here and there when the boxes are too small for names.
function drawLandmarks(visible) {
  if (!rows.length) return;
  const free = new Map();
  for (const {label, tier, box} of visible.filter(n => isSwitch(n) && !n.shown).sort((a, b) => a.x - b.x)) {
    if (box.x < (free.get(tier) ?? MARGIN.left)) continue;
    const width = pen.measureText(label).width + 6;
    if (box.x + width > view.width) continue;
    const y = tier > 1 ? box.y + box.h : box.y - 16; // where there are no hosts
    pen.fillStyle = colors.back;
    pen.fillRect(box.x, y, width, 16);
    pen.fillStyle = colors.dim;
    pen.fillRect(box.x, y, 1, 16);
    pen.fillText(label, box.x + 3, y + 9);
    free.set(tier, box.x + width + 30);
  }
}

function drawTierNames() {
  if (!rows.length) return;
  pen.fillStyle = colors.back;
  pen.fillRect(0, 0, MARGIN.left - 6, view.height);
  pen.fillStyle = colors.dim;
  rows.forEach((y, tier) => pen.fillText(tier ? `Tier ${tier}` : "Hosts", 16, screenY(y)));
}

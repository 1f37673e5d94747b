"use strict";
// Text from the fabric goes only to textContent and fillText.

const $ = id => document.getElementById(id);
const {overview, nodes} = JSON.parse($("data").textContent);
const {rows = [], bad = [], problems = [], managers = []} = overview;
const canvas = $("map"), pen = canvas.getContext("2d");
const state = {node: null, port: null, hover: null, matches: new Set()};

// ---- The model

const portOf = (node, number) => node?.ports.find(p => p.n === number);
const isSwitch = node => node.type === "switch";
const links = [];

nodes.forEach((node, i) => {
  node.parent = nodes[node.home];
  node.lower = node.name.toLowerCase();
  for (const port of node.ports) {
    const peer = nodes[port.peer], far = portOf(peer, port.peerPort);
    node.bad ||= Boolean(port.bad || far?.bad);
    if (far && (i < port.peer || peer === node && port.n < far.n)) {
      const [a, b] = node.tier >= peer.tier ? [node, peer] : [peer, node];
      port.link = far.link = {a, b, bad: Boolean(port.bad || far.bad)};
      links.push(port.link);
    }
  }
});
for (const problem of problems) if (problem.node >= 0) nodes[problem.node].problem = true;

// Parallel cables are drawn side by side.
for (const node of nodes) {
  const bundles = new Map();
  for (const link of new Set(node.ports.map(p => p.link))) {
    if (link?.a === node) bundles.set(link.b, [...bundles.get(link.b) ?? [], link]);
  }
  for (const bundle of bundles.values()) {
    bundle.forEach((link, i) => { link.shift = (i - (bundle.length - 1) / 2) * Math.min(5, 16 / bundle.length); });
  }
}

function matches(node, query) {
  const lid = /^(?:lid\s*)?(\d+|0x[0-9a-f]{1,4})$/.exec(query);
  if (lid && node.ports.some(p => p.lid && p.lid <= Number(lid[1]) && Number(lid[1]) < p.lid + (1 << (p.lmc ?? 0)))) return 3;
  if (node.lower === query) return 3;
  if (node.lower.includes(query)) return 2;
  const digits = query.replace(/^(0x|[shr]-)/, "").replaceAll(":", "");
  return /^[0-9a-f]{5,}$/.test(digits) && [node, ...node.ports].some(x => x.guid?.includes(digits)) ? 1 : 0;
}

// ---- The camera. A fabric is far wider than tall, so each axis has its own scale, which stops growing once it is legible.

const BOX = {width: 150, switch: 28, host: 18, indent: 16}, MAX_SCALE = 1.3, MARGIN = {left: rows.length ? 64 : 16, other: 16};
const extent = axis => nodes.reduce(([low, high], n) => [Math.min(low, n[axis]), Math.max(high, n[axis])], [nodes[0]?.[axis] ?? 0, 0]);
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
  for (const node of nodes) {
    const b = boxOf(node), distance = Math.hypot(Math.max(b.x - x, x - b.x - b.w, 0), Math.max(b.y - y, y - b.y - b.h, 0));
    if (distance < nearest) [best, nearest] = [node, distance];
  }
  return best;
}

// ---- Drawing

let colors, scheduled = false;

function redraw() {
  updateView();
  if (!scheduled) requestAnimationFrame(() => { scheduled = false; draw(); });
  scheduled = true;
}

function readColors() {
  const style = getComputedStyle(document.documentElement);
  const names = ["back", "ink", "dim", "link", "accent", "switch", "adapter", "router", "bad", "problem", "match"];
  colors = Object.fromEntries(names.map(name => [name, style.getPropertyValue("--" + name)]));
  redraw();
}

function draw() {
  const ratio = devicePixelRatio;
  canvas.width = view.width * ratio;
  canvas.height = view.height * ratio;
  pen.scale(ratio, ratio);
  pen.textBaseline = "middle";
  for (const node of nodes) {
    const b = node.box = boxOf(node);
    node.inColumn = b.x + b.w > 0 && b.x < view.width;
    node.visible = node.inColumn && b.y + b.h > 0 && b.y < view.height;
  }
  drawLinks();
  const visible = nodes.filter(n => n.visible);
  pen.font = `${Math.min(12, Math.max(9, 14 * view.ky))}px system-ui, sans-serif`;
  visible.forEach(drawNode);
  // What matters stays in sight however small the boxes are.
  for (const node of visible.filter(n => n.box.w < 30)) {
    const color = state.matches.has(node) ? colors.accent : node.bad ? colors.bad : node.problem ? colors.problem : null;
    if (color) drawDot(node.box, color);
  }
  pen.font = "12px system-ui, sans-serif";
  drawLandmarks(visible);
  drawTierNames();
  for (const node of new Set([state.node, state.hover])) if (node?.visible && node.label !== node.name) drawCallout(node);
}

function drawLinks() {
  // A cable with neither end in sight tells nothing. The more there are, the fainter each is, and past a point only some are drawn.
  const shown = links.filter(l => l.a.inColumn || l.b.inColumn), hangs = l => l.b.parent === l.a;
  const long = shown.filter(l => !hangs(l)), step = Math.ceil(long.length / 5000);
  const alpha = Math.min(0.7, Math.max(0.07, 5 / Math.sqrt(long.length))) * (state.node ? 0.5 : 1);
  const chosen = state.port?.link ? [state.port.link] : state.node?.ports.flatMap(p => p.link ?? []) ?? [];
  strokeLinks(long.filter((_, i) => i * 0.6180339887 % 1 < 1 / step), colors.link, 1 / devicePixelRatio, alpha);
  if (view.kx > 0.15) strokeLinks(shown.filter(hangs), colors.link, 1, 0.7);
  strokeLinks(chosen, colors.accent, state.port ? 5 : 1.5, state.port ? 0.6 : 1);
  strokeLinks(links.filter(l => l.bad), colors.bad, 2, 1);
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
  if (b.parent === a) { // down the side of the column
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
  const {x, y, w, h} = node.box;
  pen.fillStyle = state.matches.has(node) ? colors.match : colors[node.type] ?? colors.adapter;
  pen.fillRect(x, y, Math.max(w, 1), Math.max(h, 1));
  const outline = node === state.node ? colors.accent : node.bad ? colors.bad : node.problem ? colors.problem : null;
  if (outline) {
    Object.assign(pen, {strokeStyle: outline, lineWidth: 2});
    pen.strokeRect(x, y, w, h);
  }
  node.label = w >= 24 && h >= 8 ? shorten(node.name, w - 6) : "";
  pen.fillStyle = colors.ink;
  if (node.label) pen.fillText(node.label, x + 3, y + h / 2 + 0.5);
}

// shorten cuts from the middle, since names tend to differ at their ends.
function shorten(text, width) {
  const full = pen.measureText(text).width;
  if (full <= width) return text;
  const letters = [...text];
  for (let keep = Math.floor(letters.length * width / full); keep >= 4; keep--) {
    const short = letters.slice(0, Math.ceil(keep / 2)).join("") + "…" + letters.slice(-Math.floor(keep / 2)).join("");
    if (pen.measureText(short).width <= width) return short;
  }
  return "";
}

function drawDot({x, y, w, h}, color) {
  pen.beginPath();
  pen.arc(x + w / 2, y + h / 2, 4.5, 0, 2 * Math.PI);
  Object.assign(pen, {fillStyle: color, strokeStyle: colors.back, lineWidth: 1});
  pen.fill();
  pen.stroke();
}

function drawCallout({name, box}) {
  const text = shorten(name, view.width - 20), width = pen.measureText(text).width + 12;
  const x = Math.max(2, Math.min(box.x + (box.w - width) / 2, view.width - width - 2)), y = Math.max(2, box.y - 26);
  pen.fillStyle = colors.ink;
  pen.fillRect(x, y, width, 21);
  pen.fillStyle = colors.back;
  pen.fillText(text, x + 6, y + 11);
}

// drawLandmarks names a switch here and there when the boxes are too small for names.
function drawLandmarks(visible) {
  if (!rows.length || BOX.width * view.kx >= 40) return;
  const free = new Map();
  for (const {name, tier, box} of visible.filter(isSwitch).sort((a, b) => a.x - b.x)) {
    if (box.x < (free.get(tier) ?? MARGIN.left)) continue;
    const text = shorten(name, 140), width = pen.measureText(text).width + 6;
    if (box.x + width > view.width) continue;
    pen.fillStyle = colors.back;
    pen.fillRect(box.x, box.y - 16, width, 15);
    pen.fillStyle = colors.dim;
    pen.fillRect(box.x, box.y - 16, 1, 16);
    pen.fillText(text, box.x + 3, box.y - 8);
    free.set(tier, box.x + width + 70);
  }
}

function drawTierNames() {
  if (!rows.length) return;
  pen.fillStyle = colors.back;
  pen.fillRect(0, 0, MARGIN.left - 6, view.height);
  pen.fillStyle = colors.dim;
  rows.forEach((y, tier) => pen.fillText(tier ? `Tier ${tier}` : "Hosts", 16, screenY(y)));
}

// ---- The panel

function element(tag, className, ...children) {
  const e = document.createElement(tag);
  e.className = className;
  e.append(...children); // a string becomes a text node
  return e;
}

function button(text, onclick, className = "") {
  return Object.assign(element("button", className, text), {type: "button", onclick});
}

const plural = (n, one, many = one + "s") => `${n} ${n === 1 ? one : many}`;
const lines = (texts, className) => (texts ?? []).map(text => element("div", "line " + className, text));
const lidsOf = node => node.ports.flatMap(p => p.lid ? `LID ${p.lid}` : []).join(", ") || "no LID";
const kindOf = node => isSwitch(node) ? `switch in tier ${node.tier}` : node.type;

// list shows a hundred entries at a time.
function list(items, entry, from = 0) {
  const part = element("div", "", ...items.slice(from, from + 100).map(item => element("div", "entry", ...entry(item))));
  if (items.length > from + 100) {
    const more = button(`Show more (${items.length - from - 100} left)`, () => more.replaceWith(list(items, entry, from + 100)));
    part.append(more);
  }
  return part;
}

function findings(title, items, className) {
  const entry = f => [f.node < 0 ? f.title : button(f.title, () => goTo(nodes[f.node], f.port)), ...lines(f.lines, className)];
  return items.length ? [element("h2", "", `${title} (${items.length})`), list(items, entry)] : [];
}

function overviewPanel() {
  return [
    ...findings("Bad links", bad, "bad"), ...findings("Problems", problems, "problem"),
    ...findings("Subnet managers", managers, "dim"), ...managers.length ? [] : [element("h2", "", "No subnet manager answered")],
  ];
}

function searchPanel() {
  const entry = n => [button(n.name, () => goTo(n)), ...lines([`${kindOf(n)} · ${lidsOf(n)} · ${n.guid}`], "dim")];
  return [element("h2", "", plural(state.matches.size, "match", "matches")), list([...state.matches], entry)];
}

function portRow(node, port) {
  const peer = nodes[port.peer], far = portOf(peer, port.peerPort);
  const unread = problems.filter(p => nodes[p.node] === node && p.port === port.n).flatMap(p => p.lines);
  const status = [port.rate, port.state === "active" && port.rate ? "" : port.state].filter(Boolean).map(s => element("div", "", s));
  const to = element("td", "",
    peer ? button(`${peer.name}[${port.peerPort}]`, () => goTo(peer, port.peerPort)) : element("span", "dim", "nothing seen"),
    ...lines(isSwitch(node) || !port.guid ? [] : [`own GUID ${port.guid}`], "dim"), ...lines(port.bad, "bad"),
    ...lines(far?.bad?.filter(text => !port.bad?.includes(text)).map(text => "far end: " + text), "bad"), ...lines(unread, "problem"));
  if (port.n === 0) to.firstChild.textContent = "the switch itself";
  return element("tr", port === state.port ? "chosen" : "", element("td", "", port.n), to, element("td", "", ...status));
}

function nodePanel(node) {
  const ports = node.ports.filter(p => p.n > 0 || p.bad || p === state.port);
  return [
    button($("search").value.trim() ? "← Matches" : "← Overview", () => select(null), "back"),
    element("h2", "", node.name), ...lines([`${kindOf(node)} · ${lidsOf(node)} · ${node.guid}`], "dim"),
    element("table", "", element("tr", "", ...["Port", "Leads to", "Link"].map(name => element("th", "", name))),
      ...ports.map(p => portRow(node, p))),
  ];
}

// ---- What the user does

function select(node, number) {
  Object.assign(state, {node, port: portOf(node, number)});
  $("panel").replaceChildren(...node ? nodePanel(node) : $("search").value.trim() ? searchPanel() : overviewPanel());
  $("panel").scrollTop = 0;
  $("panel").querySelector(".chosen")?.scrollIntoView({block: "nearest"});
  redraw();
}

function goTo(node, number) {
  Object.assign(view, {x: node.x, y: node.y, zoom: Math.max(view.zoom, 0.7 * view.legible)});
  select(node, number);
}

function search() {
  const query = $("search").value.trim().toLowerCase(), order = new Intl.Collator("en", {numeric: true}).compare;
  const found = query ? nodes.map(node => ({node, score: matches(node, query)})).filter(m => m.score) : [];
  state.matches = new Set(found.sort((a, b) => b.score - a.score || order(a.node.name, b.node.name)).map(m => m.node));
  select(null);
}

function reset() {
  $("search").value = "";
  search();
}

function fit() {
  view.zoom = 1;
  redraw();
}

let drag = null;
canvas.onpointerdown = e => {
  if (e.button !== 0) return;
  drag = {x: e.offsetX, y: e.offsetY, moved: false};
  canvas.setPointerCapture(e.pointerId);
};
canvas.onpointermove = e => {
  if (!drag) return hover(nodeAt(e.offsetX, e.offsetY));
  if (!drag.moved && Math.hypot(e.offsetX - drag.x, e.offsetY - drag.y) < 4) return;
  view.x -= (e.offsetX - drag.x) / view.kx;
  view.y -= (e.offsetY - drag.y) / view.ky;
  drag = {x: e.offsetX, y: e.offsetY, moved: true};
  redraw();
};
canvas.onpointerup = e => {
  if (drag && !drag.moved) select(nodeAt(e.offsetX, e.offsetY));
  drag = null;
};
canvas.onpointercancel = () => { drag = null; };
canvas.onpointerleave = () => hover(null);
canvas.ondblclick = () => state.node && goTo(state.node);
canvas.addEventListener("wheel", e => {
  e.preventDefault();
  const unit = e.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  view.x += e.deltaX * unit / view.kx;
  zoomBy(Math.exp(-e.deltaY * unit / 300), e.offsetX, e.offsetY);
}, {passive: false});

function hover(node) {
  if (node === state.hover) return;
  state.hover = node;
  canvas.classList.toggle("over", Boolean(node));
  redraw();
}

document.onkeydown = e => {
  if (e.key === "Escape") reset();
  if (e.key === "Enter" && e.target === $("search") && state.matches.size) goTo(state.matches.values().next().value);
  if (e.key === "/" && e.target !== $("search")) {
    e.preventDefault();
    $("search").focus();
  }
};
$("search").oninput = search;
$("in").onclick = () => zoomBy(2);
$("out").onclick = () => zoomBy(0.5);
$("fit").onclick = fit;
$("verdict").onclick = () => { reset(); fit(); };

$("census").textContent = overview.census;
$("origin").textContent = overview.origin;
$("verdict").textContent = (bad.length ? plural(bad.length, "bad link") : "No link marked bad") +
  (problems.length ? ", " + plural(problems.length, "problem") : "");
$("verdict").className = bad.length ? "bad" : problems.length ? "problem" : "";
matchMedia("(prefers-color-scheme: dark)").onchange = readColors;
new ResizeObserver(redraw).observe(canvas);
readColors();
search();

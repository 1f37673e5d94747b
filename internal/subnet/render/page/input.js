// What the user does, and the start of the page.

// The lists stay in the page while a node is shown, so that the user comes back to the same place in them.
function select(node, number) {
  Object.assign(state, {node, port: portOf(node, number)});
  const shown = node ? "node" : query() ? "results" : "overview";
  for (const panel of document.querySelectorAll(".panel")) panel.classList.toggle("shown", panel.id === shown);
  fill("node", node ? nodePanel(node) : []);
  $("node").querySelector(".chosen")?.scrollIntoView({block: "center"});
  redraw();
}

function fill(id, children) {
  $(id).replaceChildren(...children);
  $(id).scrollTop = 0;
}

function goTo(node, number) {
  Object.assign(view, {x: node.drawnAs.x, y: node.drawnAs.y, zoom: Math.max(view.zoom, 1.15 * view.legible)});
  select(node, number);
}

// Where some nodes match exactly, only they are marked in the drawing: node1's adapters, and not node10's.
function search() {
  const text = query(), found = text ? nodes.map(node => ({node, score: matches(node, text)})).filter(m => m.score) : [];
  const ranked = found.sort((a, b) => b.score - a.score || byName(a.node, b.node)).map(m => m.node);
  const best = found.filter(m => m.score === EXACT).length || found.length;
  state.matches = new Set(ranked.slice(0, best));
  fill("results", text ? searchPanel(ranked.slice(0, best), ranked.slice(best)) : []);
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

$("census").textContent = overview.census;
$("origin").textContent = overview.origin;
$("aggregation-key").hidden = boxed.length === nodes.length;
$("router-key").hidden = !nodes.some(n => n.type === "router");
showCounts();
fill("overview", overviewPanel());
matchMedia("(prefers-color-scheme: dark)").onchange = readColors;
new ResizeObserver(redraw).observe(canvas);
readColors();
search();

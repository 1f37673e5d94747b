"use strict";
// The nodes, cables and entries. The files of this directory form one script, which starts here. Text from the fabric goes only to
// text nodes and fillText.

const $ = id => document.getElementById(id);
const {overview, nodes} = JSON.parse($("data").textContent);
const {rows = [], entries = [], problems = [], managers = []} = overview;
const state = {node: null, port: null, hover: null, matches: new Set()};

// The classes of entries, in the order of Go's render.Class. The name is that of a color and of a class in the style sheet.
const CLASSES = [
  {name: "finding", title: "Findings", one: "finding", many: "findings", lineWidth: 2.5, radius: 5},
  {name: "unchecked", title: "Not checked", one: "not checked", many: "not checked", lineWidth: 1.5, radius: 4},
  {name: "note", title: "Notes", one: "note", many: "notes", lineWidth: 1.25, radius: 3},
  {name: "accepted", title: "Accepted", one: "accepted", many: "accepted", lineWidth: 1.25, radius: 3},
];

const portOf = (node, number) => node?.ports.find(p => p.n === number);
const isSwitch = node => node.type === "switch";
const collator = new Intl.Collator("en", {numeric: true}), byName = (a, b) => collator.compare(a.name, b.name);
const boxed = nodes.filter(node => !node.aggregation), links = [];

for (const node of nodes) {
  node.parent = nodes[node.home];
  node.drawnAs = node.aggregation ? node.parent : node;
  if (node.aggregation) {
    node.parent.hasAggregation = true;
    node.label = `aggregation node of ${node.parent.label}`;
  }
  for (const port of node.ports) Object.assign(port, {node, far: portOf(nodes[port.peer], port.peerPort), entries: []});
}

for (const port of boxed.flatMap(node => node.ports)) {
  const {node, far} = port;
  if (!far || port.link || far.node.aggregation) continue;
  const [a, b] = node.tier >= far.node.tier ? [node, far.node] : [far.node, node];
  port.link = far.link = {a, b};
  links.push(port.link);
}

// The mark of a port, a cable or a node is the most prominent class among its entries.
for (const entry of [...entries, ...problems, ...managers]) entry.at = portOf(nodes[entry.node], entry.port);
for (const entry of [...entries, ...problems].filter(e => e.at)) {
  const port = entry.at;
  port.entries.push(entry);
  for (const part of [port, port.link, port.node.drawnAs, port.far?.node.drawnAs]) {
    if (part) part.mark = Math.min(part.mark ?? Infinity, entry.class);
  }
}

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

const EXACT = 3;

// matches says how well a node fits a query in lower case, from 0 for not at all to EXACT.
function matches(node, query) {
  const lid = /^(?:lid\s*)?(\d+|0x[0-9a-f]{1,4})$/.exec(query);
  if (lid && node.ports.some(p => p.lid && p.lid <= Number(lid[1]) && Number(lid[1]) < p.lid + (1 << (p.lmc ?? 0)))) return EXACT;
  const names = (node.aggregation ? [node.name] : [node.name, node.label]).map(name => name.toLowerCase());
  // A host has all its adapters found, whether or not the query and their descriptions have its domain.
  if (names.includes(query) || node.host && !query.includes(" ") && node.host.toLowerCase() === query.split(".")[0]) return EXACT;
  if (names.some(name => name.includes(query))) return 2;
  const digits = query.replace(/^(0x|[shr]-)/, "").replaceAll(":", "");
  return /^[0-9a-f]{5,}$/.test(digits) && [node, ...node.ports].some(x => x.guid?.includes(digits)) ? 1 : 0;
}

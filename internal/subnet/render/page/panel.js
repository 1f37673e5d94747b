// The panel beside the drawing.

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
const line = (text, className) => element("div", "line " + className, text);
const lidsOf = node => node.ports.flatMap(p => p.lid ? `LID ${p.lid}` : []).join(", ") || "no LID";
const kindOf = node => isSwitch(node) ? `switch in tier ${node.tier}` : node.aggregation ? node.label : node.type;
const factsOf = node => line(`${kindOf(node)} · ${lidsOf(node)} · ${node.guid}`, "dim");
const portName = port => `${port.node.label}[${port.n}]`;
const portButton = port => button(portName(port), () => goTo(port.node, port.n));
const query = () => $("search").value.trim().toLowerCase();

// list has an element for every item. They come in parts, which the browser lays out only when they are in sight.
function list(items, content) {
  const whole = element("div", ""), size = 100;
  for (let i = 0; i < items.length; i += size) {
    whole.append(element("div", i ? "later" : "", ...items.slice(i, i + size).map(item => element("div", "entry", ...content(item)))));
  }
  return whole;
}

function section(title, className, items, body) {
  return items.length ? [element("section", className, element("h2", "", `${title} (${items.length})`), ...body(items))] : [];
}

const entryList = items => [list(items, e => [...e.at ? [portButton(e.at)] : [], line(e.text, "text")])];
const nodeList = items => [list(items, node => [button(node.name, () => goTo(node)), factsOf(node)])];

// A kind with many entries starts closed, so that it does not hide the kinds after it.
function entriesByKind(items) {
  return [...new Set(items.map(e => e.kind))].flatMap(kind => {
    const group = items.filter(e => e.kind === kind);
    if (!kind) return entryList(group);
    const details = element("details", "", element("summary", "", `${kind} (${group.length})`), ...entryList(group));
    return Object.assign(details, {open: group.length <= 50});
  });
}

const entrySections = items => CLASSES.flatMap((c, i) => section(c.title, c.name, items.filter(e => e.class === i), entriesByKind));

function overviewPanel() {
  return [
    ...entries.some(e => e.class === 0) ? [] : [element("h2", "", "No findings")], ...entrySections(entries),
    ...section("Problems in reading", "problems", problems, entryList), ...section("Subnet managers", "managers", managers, entryList),
  ];
}

// searchPanel has the entries that mention the query too, since a missing node is found nowhere else.
function searchPanel(best, others) {
  const text = query(), mentions = entries.filter(e => `${e.kind ?? ""} ${e.text}`.toLowerCase().includes(text));
  return [
    ...best.length ? [] : [element("h2", "", "No node matches")], ...section("Matches", "matches", best, nodeList),
    ...entrySections(mentions), ...section("Partial matches", "partial", others, nodeList),
  ];
}

function entryLine(entry) {
  const {name, one} = CLASSES[entry.class], tags = [entry.class || !entry.kind ? one : "", entry.kind].filter(Boolean);
  return element("div", "line " + name, element("b", "", tags.join(", ") + ": "), entry.text);
}

function portRow(port) {
  const {node, far} = port, listed = [...port.entries, ...far?.entries ?? []].sort((a, b) => a.class - b.class);
  const status = [port.rate, port.state === "active" && port.rate ? "" : port.state].filter(Boolean).map(s => element("div", "", s));
  const to = element("td", "", far ? portButton(far) : element("span", "dim", port.n ? "nothing seen" : "the switch itself"),
    ...isSwitch(node) || !port.guid ? [] : [line(`own GUID ${port.guid}`, "dim")], ...listed.map(entryLine));
  return element("tr", port === state.port ? "chosen" : "", element("td", "", port.n), to, element("td", "", ...status));
}

function nodePanel(node) {
  const ports = node.ports.filter(p => p.n > 0 || p.entries.length || p === state.port);
  const siblings = node.host ? nodes.filter(n => n.host === node.host && n !== node).sort(byName) : [];
  return [
    element("div", "heading", button(query() ? "← Matches" : "← Overview", () => select(null)), element("h2", "", node.name), factsOf(node)),
    element("table", "", element("tr", "", ...["Port", "Leads to", "Link"].map(name => element("th", "", name))), ...ports.map(portRow)),
    ...section(`Other adapters of ${node.host}`, "siblings", siblings, nodeList),
  ];
}

// showCounts puts a button into the header for each class that has entries, and for findings in any case.
function showCounts() {
  CLASSES.forEach(({name, one, many}, i) => {
    const count = entries.filter(e => e.class === i).length, show = () => {
      reset();
      $("overview").querySelector(`section.${name}`)?.scrollIntoView();
    };
    if (count || i === 0) $("counts").append(button(count ? plural(count, one, many) : "No findings", show, count ? name : ""));
  });
}

// This runs before the page's own script. It records errors and what is drawn, and knows nothing of that script's variables.
window.probe = (() => {
  const errors = [], pen = CanvasRenderingContext2D.prototype;
  let shapes = [], path = [];
  addEventListener("error", e => errors.push(e.message));
  addEventListener("unhandledrejection", e => errors.push(String(e.reason)));
  addEventListener("securitypolicyviolation", e => errors.push(`blocked by ${e.effectiveDirective}`));

  function observe(method, record) {
    const original = pen[method];
    pen[method] = function(...args) {
      if (args.some(Number.isNaN)) errors.push(`${method}(${args})`);
      record(this, ...args);
      return original.apply(this, args);
    };
  }
  observe("scale", () => { shapes = []; }); // each frame starts with it
  observe("fillRect", (p, x, y, w, h) => shapes.push({kind: "box", color: p.fillStyle, x, y, w, h}));
  observe("strokeRect", (p, x, y, w, h) => shapes.push({kind: "outline", color: p.strokeStyle, lineWidth: p.lineWidth, x, y, w, h}));
  observe("fillText", (p, text, x, y, limit = Infinity) => {
    const h = parseFloat(p.font);
    shapes.push({kind: "text", color: p.fillStyle, text, x, y: y - h / 2, w: Math.min(p.measureText(text).width, limit), h});
  });
  observe("beginPath", () => { path = []; });
  for (const method of ["moveTo", "lineTo", "bezierCurveTo"]) observe(method, (_, ...args) => path.push(args.slice(-2)));
  observe("stroke", p => path.length && shapes.push({kind: "line", color: p.strokeStyle, lineWidth: p.lineWidth, path}));

  // colorNames maps each color of the style sheet, as a canvas writes it, to its name.
  function colorNames() {
    const scratch = document.createElement("canvas").getContext("2d"), style = getComputedStyle(document.documentElement);
    return Object.fromEntries(["switch", "adapter", "aggregation", "match", "link", "finding", "unchecked", "note", "accepted"].map(name => {
      scratch.fillStyle = style.getPropertyValue("--" + name);
      return [scratch.fillStyle, name];
    }));
  }

  const nextFrame = () => new Promise(requestAnimationFrame);
  const visible = selector => [...document.querySelectorAll(selector)].filter(e => e.checkVisibility({visibilityProperty: true}));
  return {
    async drawing() {
      await nextFrame();
      await nextFrame();
      const names = colorNames(), {x, y} = document.querySelector("canvas").getBoundingClientRect();
      return {errors, x, y, shapes: shapes.map(s => ({...s, color: names[s.color]}))};
    },
    async takeError() {
      while (!errors.length) await nextFrame();
      return errors.shift();
    },
    texts: selector => visible(selector).map(e => e.textContent),
    async scrollTo(selector, text) {
      const element = visible(selector).find(e => e.textContent === text);
      element.scrollIntoView({block: "center"});
      await nextFrame();
      const {x, y, width, height} = element.getBoundingClientRect();
      return [x + width / 2, y + height / 2];
    },
  };
})();

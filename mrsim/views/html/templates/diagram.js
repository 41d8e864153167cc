"use strict";
// The message diagram. Text from the run only ever goes into `textContent`.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const scenes = run.scenes;
const ROW = 22, MIN_LANE = 28;
const unfolded = new Set();
// It opens at the last thing that has happened, which a report that is in flight has not.
let current = scenes.findLastIndex((scene) => scene.arrows[0].fate !== "in flight");
let strips = []; // what is on view, top to bottom: a scene, or a fold of several

function make(parent, tag, attributes = {}, text = "") {
  const inSvg = parent instanceof SVGElement;
  const node = document.createElementNS(inSvg ? parent.namespaceURI : document.body.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const seconds = (t) => `${t.toFixed(2)} s`;

// Folding

function isShown(index) {
  const scene = scenes[index], task = byId("task").value;
  if (index === current || unfolded.has(index) || scene.remark || scene.arrows.some((arrow) => arrow.guilty)) return true;
  if (scene.quiet && !byId("quiet").checked) return false;
  return !task || scene.kind === "fault" || scene.arrows.some((arrow) => arrow.tasks.includes(task));
}

function layOut() {
  strips = [];
  let y = 6;
  scenes.forEach((scene, index) => {
    const shown = isShown(index), last = strips.at(-1);
    if (!shown && last?.folded) {
      last.scenes.push(index);
    } else {
      const height = ROW * (shown ? scene.arrows.length + Boolean(scene.remark) : 1) + 4;
      strips.push({ folded: !shown, scenes: [index], y, height });
      y += height;
    }
  });
  return y + 6;
}

// The picture

function draw() {
  const height = layOut(), svg = byId("arrows"), heads = byId("lanes");
  // Where there is little room, the times are left to the panel.
  const narrow = byId("picture").clientWidth < 300;
  const workers = run.lanes.length - 1, master = narrow ? 34 : 86;
  const width = Math.max(byId("picture").clientWidth, master + 40 + MIN_LANE * workers);
  // Labels stand beside the master, so the first worker leaves them room.
  const room = width - master - 22;
  const first = master + Math.max(room / workers, Math.min(190, room - MIN_LANE * (workers - 1)));
  const gap = workers > 1 ? (width - 22 - first) / (workers - 1) : 0;
  const xs = new Map(run.lanes.map((lane, at) => [lane, at ? first + gap * (at - 1) : master]));
  for (const each of [svg, heads]) {
    each.replaceChildren();
    each.setAttribute("width", width);
  }
  svg.setAttribute("height", height);
  if (!narrow) make(heads, "text", { x: 4, y: 17, class: "muted" }, "step");

  const ys = new Map(), stripOf = [];
  for (const strip of strips) {
    strip.ground = make(svg, "rect", { class: "strip", x: 0, y: strip.y, width, height: strip.height });
    strip.ground.addEventListener("click", () => (strip.folded ? unfold(strip) : go(strip.scenes[0])));
    for (const index of strip.scenes) {
      stripOf[index] = strip;
      scenes[index].arrows.forEach((arrow, row) => ys.set(arrow.number, strip.y + ROW * (strip.folded ? 0 : row) + 19));
    }
  }
  for (const outage of run.outages) {
    const over = outage.until_s === null ? -1 : scenes.findIndex((s, at) => at > outage.first && s.t >= outage.until_s - 1e-9);
    const top = stripOf[outage.first].y + 8, bottom = over < 0 ? height : stripOf[over].y + 8;
    const kind = outage.effect.split(" ").at(-1);
    make(svg, "rect", { class: `outage ${kind}`, x: xs.get(outage.lane) - 8, y: top, width: 16, height: Math.max(bottom - top, 14), rx: 4 });
  }
  for (const [lane, x] of xs) {
    make(heads, "text", { x, y: 17, "text-anchor": "middle" }, lane || "master");
    make(svg, "line", { class: "lane drawn", x1: x, x2: x, y1: 0, y2: height });
  }

  const arrived = new Set(scenes.flatMap((scene) => scene.arrows.map((arrow) => arrow.since)));
  let time = "";
  for (const strip of strips) {
    const group = (strip.drawn = make(svg, "g", { class: "drawn" }));
    const scene = scenes[strip.scenes[0]];
    if (strip.folded) {
      const count = strip.scenes.length, quiet = strip.scenes.every((index) => scenes[index].quiet);
      const words = `⋯ ${count} ${quiet ? "quiet" : "other"} event${count > 1 ? "s" : ""}, to ${seconds(scenes[strip.scenes.at(-1)].t)}`;
      make(group, "text", { class: "fold", x: master + 10, y: strip.y + 17 }, words);
      continue;
    }
    make(group, "text", { class: "time", x: 4, y: strip.y + 18 }, strip.scenes[0] + 1);
    if (!narrow && time !== seconds(scene.t)) {
      time = seconds(scene.t);
      make(group, "text", { class: "time", x: master - 10, y: strip.y + 18, "text-anchor": "end" }, `${+scene.t.toFixed(1)} s`);
    }
    scene.arrows.forEach((arrow, row) => {
      const place = { master, x: xs.get(arrow.lane), y: ys.get(arrow.number), from: ys.get(arrow.since), width };
      drawArrow(group, arrow, scene.kind === "event" && row ? "said" : scene.kind, place, arrived.has(arrow.number));
    });
    if (scene.remark) make(group, "text", { class: "remark", x: master + 12, y: strip.y + strip.height - 9 }, scene.remark);
  }
}

function drawArrow(parent, arrow, kind, { master, x, y, from, width }, arrivesLater) {
  const flying = arrow.fate === "in flight", arrives = arrow.since !== null;
  const setsOut = !arrives && !arrow.lost && (arrow.fate === "late" || arrow.fate === "repeated");
  const classes = [arrow.way === "local" ? kind : arrow.way, flying ? "flying" : arrow.fate, arrow.lost && "lost", arrow.guilty && "guilty"];
  const group = make(parent, "g", { class: classes.filter(Boolean).join(" ") });
  const mark = arrow.lost ? "lost" : setsOut ? { late: "held up", repeated: "a copy sets out" }[arrow.fate] : arrow.fate;
  const label = `${arrow.guilty ? "✗ " : ""}${arrow.label}${(setsOut || arrow.lost) && arrow.way === "order" ? ` on ${arrow.lane}` : ""}${mark ? ` · ${mark}` : ""}`;
  const text = make(group, "text", { x: master + 12, y: y - (arrow.way === "local" ? 1 : 4) }, label);
  const squeeze = label.length * 6.6 > width - master - 16 && text.getComputedTextLength() / (width - master - 16);
  if (squeeze > 1) text.textContent = `${label.slice(0, label.length / squeeze - 2)}…`;
  if (arrow.way === "local") {
    if (kind === "said") make(group, "rect", { x: x - 3.5, y: y - 9, width: 7, height: 7 });
    else make(group, "circle", { cx: x, cy: y - 5, r: kind === "event" ? 3.5 : 5 });
    group.append(text);
    return;
  }
  const [x1, end] = arrow.way === "order" ? [master, x] : [x, master];
  const y1 = from ?? y;
  if (setsOut) make(group, "circle", { cx: x1, cy: y, r: 3.5 });
  if (setsOut && arrivesLater) return; // its line is drawn with its arrival
  const share = arrow.lost || setsOut || flying ? 0.7 : 1;
  // A command that stops short does so just before its worker, to show whose it was.
  const x2 = share < 1 && arrow.way === "order" ? end - 16 : x1 + (end - x1) * share, y2 = y;
  make(group, "line", { x1, y1, x2, y2 });
  if (arrow.lost) {
    for (const up of [-4, 4]) make(group, "line", { x1: x2 - 4, y1: y2 + up, x2: x2 + 4, y2: y2 - up, style: "stroke-dasharray: none; stroke-width: 2.2" });
  } else {
    const angle = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
    make(group, "path", { d: "M0 0 L-8 -3.5 L-8 3.5 Z", transform: `translate(${x2} ${y2}) rotate(${angle})` });
  }
  group.append(text);
}

// The panel

function latest(field) {
  return scenes.findLast((scene, index) => index <= current && scene[field])?.[field] ?? [];
}

// The attributes after the current step, each entry with what it was before if that differs.
function attributes() {
  const event = scenes.findLast((scene, index) => index <= current && scene.event !== null)?.event ?? -1;
  const table = new Map();
  for (const [number, [changes]] of run.inspections.slice(0, event + 1).entries()) {
    const now = number === scenes[current].event;
    for (const [name, key, text] of changes ?? []) {
      if (!table.has(name)) table.set(name, new Map());
      const entries = table.get(name);
      if (text === null && !now) entries.delete(key);
      else entries.set(key, { text, changed: now, was: now ? entries.get(key)?.text : undefined });
    }
  }
  const note = run.inspections.slice(0, event + 1).at(-1)?.[2];
  return { table: note ? new Map() : table, note };
}

// A click on an attribute goes back to the last step that changed it.
function leadsBack(line, name, key) {
  const touches = ([changes]) => changes?.some((change) => change[0] === name && (key === undefined || change[1] === key));
  line.classList.add("traced");
  line.title = "Go back to its last change";
  line.addEventListener("click", () => {
    const index = scenes.findLastIndex((scene, at) => at < current && touches(run.inspections[scene.event] ?? []));
    if (index >= 0 && getSelection().isCollapsed) go(index);
  });
}

function showEntry(parent, name, key, { text, changed, was }, classes = "") {
  const line = make(parent, "div", { class: `entry ${classes} ${changed ? "changed" : ""}` });
  const label = key ? `${key}: ` : `${name} = `;
  leadsBack(line, name, key || undefined);
  if (text === null) {
    line.append("− ");
    make(line, "del", {}, `${label}${was}`);
    return;
  }
  line.append(`${changed && was === undefined ? "+ " : ""}${label}`);
  if (!changed || was === undefined) {
    line.append(text);
    return;
  }
  // Of an object with the same fields as before, only the values that differ are struck out.
  const [old, fresh] = [was, text].map((each) => each.split(/((?:, |^\w+\()\w+=|\)$)/));
  const alike = old.length === fresh.length && old.every((part, at) => at % 2 === 0 || part === fresh[at]);
  for (const [before, after] of alike ? old.map((part, at) => [part, fresh[at]]) : [[was, text]]) {
    if (before === after) {
      line.append(after);
    } else {
      make(line, "del", {}, before);
      line.append(" → ");
      make(line, "b", {}, after);
    }
  }
}

function showAttributes(panel) {
  const { table, note } = attributes();
  if (note) make(panel, "p", { class: "muted" }, note);
  if (!table.size) return;
  const box = make(panel, "div", { id: "attributes" });
  const touched = ([, entries]) => [...entries.values()].some((entry) => entry.changed);
  const groups = [
    ["Attributes that this step changed", [...table].filter(touched)],
    [[...table].some(touched) ? "The other attributes" : "Attributes (this step changed none)", [...table].filter((each) => !touched(each))],
  ];
  for (const [heading, members] of groups) {
    if (members.length) make(box, "h3", {}, heading);
    for (const [name, entries] of members) {
      const rows = [...entries].filter(([key]) => key), whole = entries.get("");
      if (!rows.length) {
        if (whole) showEntry(box, name, "", whole);
        continue;
      }
      leadsBack(make(box, "div", { class: "entry" }, `${name} =${whole?.text ? ` ${whole.text}` : ""}`), name);
      // Of a long table, the rows that changed or that name the step's tasks come first.
      const tasks = scenes[current].arrows.flatMap((arrow) => arrow.tasks);
      const matters = ([key, entry]) => entry.changed || tasks.includes(key.split(".")[0]);
      const rest = rows.length > 8 ? rows.filter((row) => !matters(row)) : [];
      for (const [key, entry] of rest.length ? rows.filter(matters) : rows) showEntry(box, name, key, entry, "inner");
      if (!rest.length) continue;
      const more = make(box, "details", { class: "entry inner" });
      make(more, "summary", { class: "muted" }, `${rest.length} ${rest.length < rows.length ? "more " : ""}entries`);
      for (const [key, entry] of rest) showEntry(more, name, key, entry);
    }
  }
}

function showRules(panel, scene) {
  const judged = scene.kind === "event" && scene.arrows.some((arrow) => arrow.guilty);
  const when = judged ? "on this event, before its commands" : "now";
  const item = (box, words, why, bad) => {
    const line = make(box, "div", { class: "item" });
    make(line, "code", { class: bad ? "guilty" : "" }, words);
    make(line, "span", { class: "muted" }, ` ${why}`);
  };
  if (scenes.some((each, index) => index <= current && each.unjudged)) {
    make(panel, "p", { class: "muted" }, "A rule was broken earlier, so the rules say no more.");
    return;
  }
  const must = make(panel, "div", { id: "must" }), may = make(panel, "div", { id: "may" });
  make(must, "h3", {}, `The rules require ${when}`);
  for (const [words, why, rule, due] of latest("must")) {
    item(must, words, `by ${seconds(due)} (${rule}): ${why}`, scene.kind === "end" && due <= scene.t + 1e-6);
  }
  if (!latest("must").length) make(must, "div", { class: "muted" }, "nothing");
  make(may, "h3", {}, `The rules allow ${when}`);
  for (const [words, why] of latest("may")) item(may, words, `(${why})`);
  if (!latest("may").length) make(may, "div", { class: "muted" }, "nothing that starts, stops, commits or revokes work");
}

function showStep() {
  const panel = byId("panel"), scene = scenes[current];
  panel.replaceChildren();
  make(panel, "div", { id: "step", class: "muted" }, `Step ${current + 1} of ${scenes.length}, at ${seconds(scene.t)}`);
  make(panel, "h2", { class: scene.kind === "end" ? "bad" : "" }, scene.title);
  const entry = (parent, arrow) => {
    const marks = [arrow.lost ? "lost" : arrow.fate, arrow.guilty && arrow.way !== "report" && "breaks the rule"].filter(Boolean);
    const line = make(parent, "div", { class: `entry ${arrow.guilty ? "guilty" : ""}` }, arrow.detail);
    if (marks.length) make(line, "b", { class: "bad" }, ` · ${marks.join(", ")}`);
  };
  const [event, ...commands] = scene.arrows;
  if (scene.kind === "event") {
    if (event.way !== "local" || event.detail.length > 6) entry(panel, event);
    const box = make(panel, "div", { id: "commands" });
    make(box, "h3", {}, "Commands");
    for (const arrow of commands) entry(box, arrow);
    if (!commands.length) make(box, "div", { class: "muted" }, event.guilty ? "no answer" : "none");
    const printed = run.inspections[scene.event]?.[1];
    if (printed) {
      make(panel, "h3", {}, "It printed");
      make(panel, "pre", { id: "printed" }, printed);
    }
  } else if (scene.kind === "message") {
    for (const arrow of scene.arrows) entry(panel, arrow);
  }
  showRules(panel, scene);
  showAttributes(panel);
  if (scene.kind === "event" && run.debugCall) {
    make(panel, "h3", {}, "To stop in your code at this step");
    const framed = window.parent !== window || !run.shellCommand;
    make(panel, "code", {}, framed ? `${run.debugCall}${current + 1})` : `${run.shellCommand} ${current + 1}`);
  }
}

// Moving

function go(index, redraw = false) {
  if (!scenes.length) return;
  const before = current;
  current = Math.max(0, Math.min(index, scenes.length - 1));
  const drawn = (at) => strips.some((strip) => !strip.folded && strip.scenes[0] === at);
  if (redraw || !drawn(current) || drawn(before) !== isShown(before)) draw();
  for (const strip of strips) {
    const chosen = !strip.folded && strip.scenes[0] === current;
    strip.ground.classList.toggle("chosen", chosen);
    strip.drawn.classList.toggle("chosen", chosen);
    strip.drawn.classList.toggle("future", strip.scenes[0] > current);
    if (chosen && redraw !== "in place") bringIntoView(strip);
  }
  byId("first").disabled = byId("back").disabled = current === 0;
  byId("last").disabled = byId("next").disabled = current === scenes.length - 1;
  showStep();
}

// Not `scrollIntoView`, which would move the notebook around the page too.
function bringIntoView(strip) {
  const box = byId("picture"), below = strip.y + strip.height + 2 * ROW + 26 - box.clientHeight;
  box.scrollTop = Math.min(Math.max(box.scrollTop, below), strip.y - ROW);
}

function step(by) {
  let index = current + by;
  while (index > 0 && index < scenes.length - 1 && !isShown(index)) index += by;
  go(index);
}

function unfold(strip) {
  for (const index of strip.scenes) unfolded.add(index);
  go(current, "in place");
}

const actions = { first: () => go(0), back: () => step(-1), next: () => step(1), last: () => go(Infinity), cause: () => go(run.cause) };
const keys = { Home: "first", ArrowLeft: "back", ArrowUp: "back", ArrowRight: "next", ArrowDown: "next", End: "last" };
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.target.tagName === "SELECT" || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  actions[keys[event.key]]();
});
const tasks = new Set(scenes.flatMap((scene) => scene.arrows.flatMap((arrow) => arrow.tasks)));
for (const task of [...tasks].sort(new Intl.Collator("en", { numeric: true }).compare)) {
  make(byId("task"), "option", { value: task }, `only ${task}`);
}
for (const id of ["task", "quiet"]) {
  byId(id).addEventListener("change", () => {
    unfolded.clear();
    go(current, true);
  });
}
byId("cause").hidden = run.cause === null;
// It also draws for the first time, and again when a frame that was hidden comes on view.
new ResizeObserver(() => go(current, true)).observe(byId("picture"));

"use strict";
// The timeline on a canvas: the critical path, the machines, and the rates, on one time axis.
// `data` is what chart.py packs. Users' words reach the page only as text, never as markup.

const seconds = (s) => `${s.toLocaleString("en", { maximumFractionDigits: s < 1 ? 3 : 2 })}\u00A0s`;

function bytes(size) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(size * 1.0005, 1)) / 3));
  return `${+(size / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((n) => n * decade).find((step) => step >= least);
}

const darkTheme = matchMedia("(prefers-color-scheme: dark)");

class Chart {
  constructor(canvas) {
    this.canvas = canvas;
    this.zoom = null; // [from s, to s, first row, last row], or null for everything
    this.cursor = Infinity; // in playback, nothing after this time is drawn
    this.chosen = null; // the bars of the task or machine that the user has picked
    this.row = null; // that of a picked machine
    this.critical = false;
    this.box = null;
  }

  load(data) {
    const { bars } = (this.data = data);
    this.byRole = data.colours.roles.map(() => []);
    this.byMachine = data.machines.map(() => []);
    bars.role.forEach((role, i) => {
      this.byRole[role].push(i);
      this.byMachine[bars.machine[i]].push(i);
    });
    const onPath = new Set(data.path.map((step) => step.attempt));
    const rows = new Set(data.path.map((step) => data.machines.indexOf(step.worker)));
    this.onPath = [...rows].flatMap((row) => this.byMachine[row] ?? []).filter((i) => onPath.has(this.name(i)));
  }

  get whole() { return [0, (this.data.duration || 1) * 1.005, 0, Math.max(1, this.data.machines.length)]; }
  get view() { return this.zoom ?? this.whole; }
  start(i) { return this.data.bars.start[i] * this.data.tick; }
  end(i) { return (this.data.bars.start[i] + this.data.bars.length[i]) * this.data.tick; }
  taskOf(i) { return `${this.data.bars.reduce[i] ? "reduce" : "map"}-${this.data.bars.task[i]}`; }
  name(i) { return `${this.taskOf(i)}.${this.data.texts[this.data.bars.number[i]]}`; }
  x(s) { const [a, b] = this.view; return this.left + ((s - a) / (b - a)) * this.width; }
  y(row) { const [, , a, b] = this.view; return this.top + ((row - a) / (b - a)) * this.height; }
  timeAt(x) { const [a, b] = this.view; return a + ((x - this.left) / this.width) * (b - a); }
  rowAt(y) { const [, , a, b] = this.view; return a + ((y - this.top) / this.height) * (b - a); }

  attemptsOf(task) {
    const [kind, index] = task.split("-"), { bars } = this.data, found = [];
    bars.task.forEach((n, i) => n === +index && this.taskOf(i) === `${kind}-${index}` && found.push(i));
    return found.sort((a, b) => this.start(a) - this.start(b));
  }

  show([from, to, first, last]) {
    const fit = (a, b, least, most) => {
      const size = Math.min(most, Math.max(least, b - a));
      const start = Math.min(most - size, Math.max(0, (a + b - size) / 2));
      return [start, start + size];
    };
    const [, end, , rows] = this.whole;
    const view = [...fit(from, to, this.data.tick * 20, end), ...fit(first, last, Math.min(2, rows), rows)];
    this.zoom = view[1] - view[0] >= end && view[3] - view[2] >= rows ? null : view;
  }

  draw() {
    const { data, canvas } = this, ratio = devicePixelRatio, count = data.machines.length;
    const streams = Object.keys(data.rates).filter(() => data.edges.length > 1);
    // A narrow chart has no margins to spare, so its labels go inside.
    const narrow = canvas.clientWidth < 560, longest = data.machines.reduce((n, name) => Math.max(n, name.length), 0);
    Object.assign(this, { narrow, streams, left: narrow ? 15 + 7 * Math.min(longest, 8) : 92, top: data.path.length ? 30 + 12 * narrow : 8 });
    this.width = canvas.clientWidth - this.left - (narrow ? 10 : 76);
    this.height = Math.min(narrow ? 360 : 540, Math.max(150, count * 40));
    this.bottom = this.top + this.height + streams.length * 50;
    canvas.style.height = `${this.bottom + 38}px`;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = (this.bottom + 38) * ratio;
    const pen = (this.pen = canvas.getContext("2d"));
    pen.scale(ratio, ratio);
    pen.font = "11.5px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawAxes();
    this.clipped(this.top, this.height, () => { this.drawBands(); this.drawBars(); this.drawMarks(); });
    this.clipped(0, this.bottom, () => this.drawPathAndRates());
    if (this.box) this.fill("#0072B233", ...this.box);
  }

  clipped(top, height, draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, top, this.width, height);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  themed(colour) { return (darkTheme.matches && this.data.colours.dark[colour]) || colour; }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.themed(colour);
    this.pen.fillRect(x, y, width, height);
  }

  span(colour, from, to, y, height) {
    to = Math.min(to, this.cursor);
    if (to > from) this.fill(colour, this.x(from), y, this.x(to) - this.x(from), height);
  }

  label(text, x, y, align, colour = this.data.colours.muted) {
    Object.assign(this.pen, { textAlign: align, fillStyle: this.themed(colour) });
    this.pen.fillText(text, x, y);
  }

  drawAxes() {
    const { data, left, width, top, height } = this, { colours } = data, [from, to, first, last] = this.view;
    const short = (text, n) => (text.length > n ? `${text.slice(0, n - 1)}…` : text);
    let free = -Infinity;
    data.racks.forEach(([name, a, b], index) => {
      const y0 = Math.max(top, this.y(a)), y1 = Math.min(top + height, this.y(b));
      if (y1 <= y0 || data.racks.length < 2) return;
      if (index % 2) this.fill(colours.wash, left, y0, width, y1 - y0);
      if (this.narrow || (y0 + y1) / 2 < free) return;
      free = (y0 + y1) / 2 + 26;
      this.fill(colours.muted, left + width + 3, y0 + 1, 1, Math.max(1, y1 - y0 - 2));
      this.label(`rack ${short(name, 6)}`, left + width + 9, (y0 + y1) / 2, "left");
    });
    const rowPx = height / (last - first), every = rowPx >= 13 ? 1 : roundStep(24 / rowPx);
    // The names of a cluster's machines tend to differ at their ends, so those are kept.
    const room = this.narrow ? 8 : 13, tail = (text) => (text.length > room ? `…${text.slice(1 - room)}` : text);
    const name = (row, colour) => this.label(tail(data.machines[row] ?? ""), left - 7, this.y(row + 0.5), "right", colour);
    for (let row = Math.ceil((first - 0.5) / every) * every; row + 0.5 <= last; row += every) {
      if (this.row === null || Math.abs(row - this.row) * rowPx >= 12) name(row, colours.muted);
    }
    if (this.row !== null && this.row + 0.5 >= first && this.row + 0.5 <= last) name(this.row, colours.ink);
    const step = roundStep((to - from) / Math.max(5, width / 80));
    for (let n = Math.ceil(from / step); n * step <= to; n++) {
      this.fill(colours.rule, Math.round(this.x(n * step)), top, 1, this.bottom - top + 4);
      this.label(`${+(n * step).toPrecision(10)}`, this.x(n * step), this.bottom + 13, "center");
    }
    this.label(`${data.clock} time (s)`, left + width / 2, this.bottom + 30, "center");
    if (data.path.length && this.narrow) this.label("critical path", left, 9, "left", colours.ink);
    else if (data.path.length) this.label("critical path", left - 7, 15, "right", colours.ink);
    this.streams.forEach((stream, index) => {
      const base = top + height + (index + 1) * 50, peak = Math.max(...data.rates[stream]);
      this.fill(colours.rule, left, base, width, 1);
      if (this.narrow) return this.label(`${stream} rate, up to ${bytes(peak)}/s`, left, base - 39, "left", colours.ink);
      this.label(`${stream} rate`, left - 7, base - 18, "right", colours.ink);
      this.label("0", left + width + 6, base - 4, "left");
      if (peak) this.label(`${bytes(peak)}/s`, left + width + 6, base - 35, "left");
    });
  }

  drawBands() {
    const { data } = this, rowPx = this.y(1) - this.y(0);
    for (const [from, to] of data.masterDown) this.span(data.colours.rule, from, to, this.top, this.height);
    for (const band of data.bands) {
      this.span(data.colours.states[band.state], band.start_s, band.end_s, this.y(band.machine), rowPx);
    }
  }

  // Lanes too thin to see merge into their machine's row.
  lanes() {
    const rowPx = this.y(1) - this.y(0), count = rowPx / this.data.lanes >= 1.2 ? this.data.lanes : 1;
    const used = rowPx >= 4 ? 0.88 : 1;
    const middle = (i) => this.y(this.data.bars.machine[i] + (1 - used) / 2 + (((this.data.bars.lane[i] % count) + 0.5) * used) / count);
    return { rowPx, middle, lanePx: (rowPx * used) / count };
  }

  drawBars() {
    const { data, pen } = this, { bars, tick } = data, [from, to, first, last] = this.view;
    const { rowPx, middle, lanePx } = this.lanes(), gap = rowPx >= 4 ? 0.8 : 0;
    const x0 = this.x(0), scale = (this.x(1) - x0) * tick, until = Math.min(to, this.cursor) / tick;
    const plain = (i) => data.colours.roles[bars.reduce[i] ? 0 : 1];
    // Touching boxes of one colour are drawn as one, which a job of 200,000 maps needs.
    let run = null;
    const flush = () => { if (run) this.fill(run.colour, run.a, run.y - run.h / 2, Math.max(run.b - run.a, 0.4), run.h); };
    const box = (colour, a, b, y, h) => {
      if (run && run.colour === colour && run.y === y && run.h === h && a >= run.a && a - run.b < 0.3) return void (run.b = Math.max(run.b, b));
      flush();
      run = { colour, a, b, y, h };
    };
    const named = [];
    pen.globalAlpha = this.critical || this.chosen ? 0.3 : 1;
    const paint = (i) => {
      if (bars.machine[i] + 1 < first || bars.machine[i] > last || bars.start[i] > until || this.end(i) < from) return;
      const role = data.colours.roles[bars.role[i]], end = bars.start[i] + bars.length[i];
      // Work turns out to be lost only when that happens.
      const notYet = role[0] === "lost" && this.cursor < (bars.committed[i] ? this.lostAt(i) : this.end(i));
      const [, solid, light] = notYet ? plain(i) : role;
      const rare = this.end(i) >= data.prominence[1] - tick ? 1 : data.prominence[0][role[0]];
      const h = Math.max(lanePx >= 3 ? lanePx - 1 : lanePx, 1.2 * rare), y = middle(i);
      let at = bars.start[i];
      for (const [piece, stop] of data.pieces[i] ?? [["work", end]]) {
        if (at > until) break;
        const b = x0 + Math.min(stop, until) * scale - (stop === end ? gap : 0);
        box(piece === "shuffle" ? light : solid, x0 + at * scale, b, y, piece === "wait" ? Math.min(2, h / 3) : h);
        at = stop;
      }
      if (h >= 11 && !data.pieces[i]) named.push([i, y, notYet ? "map" : role[0]]);
    };
    for (const members of this.byRole) members.forEach(paint);
    flush();
    run = null;
    pen.globalAlpha = 1;
    const chosen = this.chosen ?? (this.critical ? this.onPath : []);
    chosen.forEach(paint);
    flush();
    pen.font = "10px system-ui, sans-serif";
    for (const [i, y, role] of named) {
      const a = Math.max(this.left, this.x(this.start(i))), room = this.x(Math.min(this.end(i), this.cursor)) - a;
      if (room > pen.measureText(this.name(i)).width + 8) {
        const faded = (this.chosen || this.critical) && !chosen.includes(i);
        const colour = faded || role === "outrun" ? data.colours.ink : role === "map" ? "#111" : data.colours.paper;
        this.label(this.name(i), a + 4, y + 0.5, "left", colour);
      }
    }
    Object.assign(pen, { strokeStyle: this.themed(data.colours.ink), lineWidth: 1 });
    for (const i of chosen.filter((i) => this.start(i) < this.cursor)) {
      const a = this.x(this.start(i)), h = Math.max(lanePx, 4);
      pen.strokeRect(a, middle(i) - h / 2, this.x(Math.min(this.end(i), this.cursor)) - a, h);
    }
  }

  lostAt(i) {
    const revoked = this.data.bars.revoked[i] * this.data.tick, machine = this.data.bars.machine[i];
    const crash = this.data.bands.find((b) => b.machine === machine && b.state === "down" && b.start_s >= this.end(i) - this.data.tick);
    return Math.min(revoked, crash?.start_s ?? Infinity);
  }

  drawMarks() {
    const { data, pen } = this, { rowPx } = this.lanes(), size = Math.min(5, Math.max(2.5, rowPx / 2.5));
    const stroke = (colour, width) => Object.assign(pen, { strokeStyle: this.themed(colour), lineWidth: width }).stroke();
    for (const band of data.bands.filter((b) => b.state === "down" && b.start_s <= this.cursor)) {
      const x = this.x(band.start_s), y = this.y(band.machine + 0.5);
      pen.beginPath();
      for (const side of [size, -size]) { pen.moveTo(x - size, y - side); pen.lineTo(x + size, y + side); }
      stroke(data.colours.paper, size * 0.6 + 1.5);
      stroke(data.colours.ink, size * 0.6);
    }
    for (const [machine, time] of data.noticed.filter(([, time]) => rowPx >= 4 && time <= this.cursor)) {
      pen.beginPath();
      pen.arc(this.x(time), this.y(machine + 0.5), size * 0.75, 0, 7);
      Object.assign(pen, { fillStyle: this.themed(data.colours.paper) }).fill();
      stroke(data.colours.ink, 1.2);
    }
  }

  drawPathAndRates() {
    const { data } = this;
    for (const step of data.path) this.span(data.colours.causes[step.cause], step.start_s, step.end_s, this.top - 23, 16);
    this.streams.forEach((stream, index) => {
      const values = data.rates[stream], peak = Math.max(1, ...values), base = this.top + this.height + (index + 1) * 50;
      const { pen } = this, shown = (n) => this.x(Math.min(data.edges[n], this.cursor));
      pen.beginPath();
      values.forEach((value, n) => pen.rect(shown(n), base, shown(n + 1) - shown(n), ((this.narrow ? -30 : -38) * value) / peak));
      Object.assign(pen, { fillStyle: `${this.themed(data.colours.streams[stream])}B0` }).fill();
    });
    if (this.cursor < data.duration) this.fill(data.colours.ink, this.x(this.cursor), 0, 1.5, this.bottom);
  }

  describe(i) {
    const { data } = this, { bars } = data, moved = data.texts[bars.moved[i]];
    const spent = Object.entries(data.spent).filter(([, ticks]) => ticks[i]);
    return [
      `${this.name(i)}${data.texts[bars.why[i]]} on ${data.machines[bars.machine[i]]}: ${data.texts[bars.fate[i]]}`,
      `${seconds(this.start(i))} to ${seconds(this.end(i))}${moved && `, ${moved}`}`,
      spent.map(([words, ticks]) => `${seconds(ticks[i] * data.tick)} ${words}`).join(", "),
    ].join("\n").trim();
  }

  describeMachine(row) {
    const { data } = this, rack = data.racks.find(([, a, b]) => a <= row && row < b)[0], own = this.byMachine[row];
    const committed = own.filter((i) => data.bars.committed[i]).length;
    return [
      `${data.machines[row]}${rack && `, in rack ${rack}`}`,
      `Attempts: ${own.length.toLocaleString("en")}, of which ${committed.toLocaleString("en")} committed`,
      ...data.bands.filter((band) => band.machine === row).map((band) => `From ${seconds(band.start_s)}: ${band.text}`),
      ...data.noticed.filter(([machine]) => machine === row).map(([, time]) => `At ${seconds(time)}: the master gives it up`),
    ].join("\n");
  }

  // What lies under a point: its words and its bar, or the row of a machine's name.
  at(x, y) {
    const { data } = this, time = this.timeAt(x), within = (item) => item.start_s <= time && time <= item.end_s;
    if (x < this.left && y > this.top && y < this.top + this.height) return { row: Math.floor(this.rowAt(y)) };
    if (x < this.left || x > this.left + this.width || y > this.bottom || time > this.cursor) return {};
    if (y < this.top) {
      const step = data.path.find(within);
      return { words: step && `${step.cause}: ${seconds(step.end_s - step.start_s)}\n${step.note}` };
    }
    if (y > this.top + this.height) {
      const n = data.edges.findIndex((edge) => edge >= time) - 1;
      const lines = this.streams.map((stream) => `${stream}: ${bytes(data.rates[stream][n])}/s`);
      return { words: n >= 0 && [`at ${seconds(time)}`, ...lines].join("\n") };
    }
    const row = Math.floor(this.rowAt(y)), { middle, lanePx } = this.lanes(), slack = this.timeAt(x + 1) - time;
    const bar = (this.byMachine[row] ?? []).find((i) =>
      this.start(i) - slack <= time && time <= this.end(i) + slack && Math.abs(middle(i) - y) <= lanePx / 2 + 0.5);
    const faults = data.bands.filter((band) => band.machine === row && within(band)).map((band) => band.text);
    return { bar, words: [...(bar === undefined ? [] : [this.describe(bar)]), ...faults].join("\n") };
  }

  readout() {
    const { data } = this, { bars } = data, now = Math.min(this.cursor, data.duration), at = now / data.tick + 0.5;
    const done = [new Uint8Array(data.maps), new Uint8Array(data.reduces)];
    let running = 0;
    bars.start.forEach((start, i) => {
      const ended = start + bars.length[i] <= at;
      running += start <= at && (!ended || data.texts[bars.fate[i]] === "running");
      if (ended && bars.committed[i] && (bars.revoked[i] < 0 || bars.revoked[i] > at)) done[bars.reduce[i]][bars.task[i]] = 1;
    });
    const [maps, reduces] = done.map((flags) => `${flags.reduce((a, b) => a + b, 0).toLocaleString("en")} of ${flags.length.toLocaleString("en")}`);
    const spare = data.finished && now >= data.duration && done[0].includes(0) ? ". The other maps' output was lost only after the reducers had read it." : "";
    return `At ${seconds(now)}: ${maps} maps and ${reduces} reduces done, ${running.toLocaleString("en")} running${spare}`;
  }
}

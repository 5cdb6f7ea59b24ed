// Draws the road from above. The map has a canvas of its own, which changes only with the view.

const DETAIL = 1.5;  // pixels for each metre below which markings would only blur
const EVENT_SECONDS = 1.5;  // for which an event is shown at its vehicle
const SERIOUS = ["collision", "off_road", "red_light", "wrong_way"];
const TRAIL = 10;  // seconds of a recorded track that are drawn, before and after now
const eventColour = ({ name, trigger }) => trigger ? "#6a3fc8"
  : name === "reached_goal" ? "#15964b" : SERIOUS.includes(name) ? "#dc2828" : "#8a6d00";

// A context in CSS pixels, on a canvas as sharp as the screen.
function cleared(canvas) {
  const ratio = window.devicePixelRatio, context = canvas.getContext("2d");
  const width = Math.round(canvas.clientWidth * ratio), height = Math.round(canvas.clientHeight * ratio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = "12px system-ui, sans-serif";
  return context;
}

class World {
  constructor({ colours, lamps }) {
    const named = (table) => Object.fromEntries(Object.entries(table).map(([k, x]) => [k, rgb(x)]));
    Object.assign(this, { colours: named(colours), lamps: named(lamps), x: 0, y: 0, scale: 6 });
    this.canvas = element("scene");
  }

  get width() { return this.canvas.clientWidth; }
  get height() { return this.canvas.clientHeight; }

  toMetres(left, top) {
    return { x: this.x + (left - this.width / 2) / this.scale, y: this.y - (top - this.height / 2) / this.scale };
  }

  toPixels({ x, y }) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - (y - this.y) * this.scale];
  }

  // The point under (left, top) stays there.
  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const before = this.toMetres(left, top);
    this.scale = clamp(this.scale * factor, 0.005, 80);
    const after = this.toMetres(left, top);
    this.x += before.x - after.x;
    this.y += before.y - after.y;
  }

  fit({ bounds: [left, bottom, right, top] }) {
    const scale = Math.min(this.width / (right - left + 30), this.height / (top - bottom + 30));
    Object.assign(this, { x: (left + right) / 2, y: (bottom + top) / 2, scale: scale || 1 });
  }

  // The vehicle under a point, or near enough to it for a finger.
  vehicleAt(episode, position, left, top) {
    const { x, y } = this.toMetres(left, top), step = Math.floor(position);
    let found = null, least = 10 / this.scale;
    for (let row = 0; row < episode.count; row++) {
      if (!episode.shown(step, row)) continue;
      const pose = episode.pose(position, row), cos = Math.cos(pose.heading), sin = Math.sin(pose.heading);
      const ahead = (x - pose.x) * cos + (y - pose.y) * sin, aside = (y - pose.y) * cos - (x - pose.x) * sin;
      const { length, width } = episode.vehicles;
      const gap = Math.max(Math.abs(ahead) - length.at(step, row) / 2, Math.abs(aside) - width.at(step, row) / 2);
      if (gap < least) [found, least] = [row, gap];
    }
    return found;
  }

  draw(map, episode, position, selected, switches, signals) {
    const corner = this.toMetres(0, this.height), opposite = this.toMetres(this.width, 0);
    this.box = [corner.x, corner.y, opposite.x, opposite.y];
    const view = `${this.box} ${window.devicePixelRatio}`;
    if (map !== this.map || view !== this.view) this.drawMap(map);
    Object.assign(this, { map, view });

    const context = cleared(this.canvas), step = Math.floor(position), poses = new Map();
    for (let row = 0; row < episode.count; row++) {
      if (episode.shown(step, row)) poses.set(row, episode.pose(position, row));
    }
    const near = [...poses].filter(([, { x, y }]) => this.sees([x - 15, y - 15, x + 15, y + 15]));
    const chosen = [...poses].filter(([row]) => row === selected);
    context.save();
    this.inMetres(context);
    // With no vehicle chosen, every agent in view shows its way.
    const guided = selected === null ? near.filter(([row]) => row < episode.agents) : chosen;
    if (switches.routes) for (const [row, pose] of guided) this.drawRoute(context, episode, step, row, pose);
    if (episode.phases) this.drawSignals(context, map, episode.phases, step);
    if (switches.waypoints && this.scale >= DETAIL) {
      for (const [row] of guided) this.drawWaypoints(context, episode, step, row);
    }
    for (const [row, pose] of near) this.drawVehicle(context, episode, step, row, pose, row === selected);
    if (switches.tracks) for (const [row] of poses) this.drawRecorded(context, episode, step, row, row === selected);
    for (const own of [signals.ahead, signals.passed]) if (own) this.drawOwnLamp(context, map, own);
    context.restore();
    this.drawEvents(context, episode, step);
    this.drawScaleBar(context);
  }

  sees([left, bottom, right, top]) {
    return right >= this.box[0] && top >= this.box[1] && left <= this.box[2] && bottom <= this.box[3];
  }

  inMetres(context) {
    context.transform(this.scale, 0, 0, -this.scale, ...this.toPixels({ x: 0, y: 0 }));
    context.lineJoin = "round";
  }

  drawMap({ layers }) {
    const context = cleared(element("ground")), inView = (tiles) => tiles.filter((tile) => this.sees(tile.box));
    context.fillStyle = this.colours.ground;
    context.fillRect(0, 0, this.width, this.height);
    this.inMetres(context);
    context.fillStyle = this.colours.asphalt;
    for (const { path } of inView(layers.asphalt)) context.fill(path, "evenodd");
    if (this.scale < DETAIL) return;
    context.lineWidth = 0.15;
    for (const name of ["turn", "paint", "divider"]) {
      context.strokeStyle = this.colours[name];
      for (const { path } of inView(layers[name])) context.stroke(path);
    }
    context.fillStyle = this.colours.paint;
    for (const { path } of inView(layers.stripes)) context.fill(path);
  }

  drawSignals(context, map, phases, step) {
    for (const { signal, link, path, box } of map.lamps) {
      if (!this.sees(box)) continue;
      context.fillStyle = this.lamps[map.signals[signal][phases.at(step, signal)][link]];
      context.fill(path);
    }
  }

  // It lies over the vehicles, since one that runs a red light would hide it.
  drawOwnLamp(context, map, { signal, link, letter }) {
    for (const { path } of map.lamps.filter((lamp) => lamp.signal === signal && lamp.link === link)) {
      Object.assign(context, { fillStyle: this.lamps[letter], strokeStyle: "white", lineWidth: 2 / this.scale });
      context.stroke(path);
      context.fill(path);
    }
  }

  // An outline where the recording has a vehicle. The chosen one also shows both of its tracks.
  drawRecorded(context, episode, step, row, isSelected) {
    const pose = episode.recordedPose(step, row), { length, width } = episode.vehicles;
    if (!pose) return;
    context.save();
    context.lineWidth = 2 / this.scale;
    if (isSelected) {
      const { first, last } = episode.life(step, row), reach = Math.round(TRAIL / episode.period);
      for (const [at, colour] of [[episode.recordedPose, "white"], [episode.pose, this.colours.agent]]) {
        context.beginPath();
        for (let n = Math.max(first, step - reach); n <= Math.min(last, step + reach); n++) {
          const point = at.call(episode, n, row);
          if (point) context.lineTo(point.x, point.y);
        }
        context.strokeStyle = colour;
        context.stroke();
      }
    }
    const [long, wide] = [length.at(step, row), width.at(step, row)];
    context.translate(pose.x, pose.y);
    context.rotate(pose.heading);
    Object.assign(context, { strokeStyle: "white", fillStyle: "rgb(255, 255, 255, 0.3)" });
    context.fillRect(-long / 2, -wide / 2, long, wide);
    context.strokeRect(-long / 2, -wide / 2, long, wide);
    context.restore();
  }

  drawRoute(context, { routes, missions, agents }, step, row, pose) {
    const index = routes.of.at(step, row);
    if (index >= 0) {
      const line = lineOf(routes, index), start = nearestOn(line, pose);
      context.beginPath();
      context.moveTo(start.x, start.y);
      for (let i = start.next; i < line.length; i += 2) context.lineTo(line[i], line[i + 1]);
      context.strokeStyle = "rgb(70, 150, 255, 0.55)";
      context.lineWidth = Math.max(1.2, 2.5 / this.scale);
      context.stroke();
    }
    if (!missions || row >= agents) return;
    const [passed, count, total] = [missions.passed, missions.count, missions.total].map((x) => x.at(step, row));
    for (let stop = Math.max(passed, total - count); stop < total; stop++) {
      const [x, y] = [missions.x, missions.y].map((field) => field.at(step, row, stop % count));
      context.beginPath();
      context.arc(x, y, Math.max(2, 5 / this.scale), 0, 2 * Math.PI);
      context.strokeStyle = stop === total - 1 ? this.colours.goal : this.colours.via;
      context.lineWidth = Math.max(0.5, 2 / this.scale);
      context.stroke();
    }
  }

  drawWaypoints(context, episode, step, row) {
    const group = episode.groupOf(row);
    if (!group) return;
    const { x, y, heading } = episode.pose(step, row), cos = Math.cos(heading), sin = Math.sin(heading);
    context.beginPath();
    for (let point = 0; point < group.waypoints.shape[2]; point++) {
      const [ahead, left] = [0, 1].map((axis) => group.waypoints.at(step, row - group.first, point, axis));
      if (ahead || left) context.rect(x + ahead * cos - left * sin - 0.25, y + ahead * sin + left * cos - 0.25, 0.5, 0.5);
    }
    context.fillStyle = this.colours.via;
    context.fill();
  }

  drawVehicle(context, episode, step, row, { x, y, heading }, isSelected) {
    const { vehicles } = episode, least = Math.max(0.8, 4 / this.scale);
    const length = Math.max(vehicles.length.at(step, row), least), width = Math.max(vehicles.width.at(step, row), least);
    const asAgent = vehicles.active.at(step, row) ? "agent" : "finished";
    context.save();
    context.translate(x, y);
    context.rotate(heading);
    context.fillStyle = this.colours[row < episode.agents ? asAgent : episode.kinds[vehicles.kind.at(step, row)]];
    context.fillRect(-length / 2, -width / 2, length, width);
    if (length > 1 && this.scale >= DETAIL) {
      context.fillStyle = this.colours.glass;
      context.fillRect(length / 2 - Math.min(0.32 * length, 1.5) - 0.25, -width / 2, 0.5, width);
    }
    if (isSelected) {
      const gap = 2 / this.scale;
      Object.assign(context, { strokeStyle: "white", lineWidth: gap });
      context.strokeRect(-length / 2 - gap / 2, -width / 2 - gap / 2, length + gap, width + gap);
    }
    context.restore();
  }

  drawEvents(context, episode, step) {
    const since = Math.max(step - EVENT_SECONDS / episode.period, 0), taken = [], named = new Set();
    const recent = episode.onsets.filter((one) => one.step >= since && one.step <= step && one.row !== null
      && episode.map.at(one.step) === episode.map.at(step));
    // A label keeps clear of all the parties, where they were and where they are, and of other labels.
    for (const { step: then, row, collision } of recent) {
      for (const party of collision ? [row, collision.other] : [row]) {
        taken.push(...[then, step].map((n) => this.boxOf(episode, n, party)));
      }
    }
    for (const onset of recent) {
      const [left, top] = this.toPixels(episode.pose(onset.step, onset.row)), radius = Math.max(3.5 * this.scale, 7);
      if (left < -radius || top < -radius || left > this.width + radius || top > this.height + radius) continue;
      context.beginPath();
      context.arc(left, top, radius, 0, 2 * Math.PI);
      context.lineWidth = 2;
      context.strokeStyle = context.fillStyle = eventColour(onset);
      context.stroke();
      const { collision, row } = onset, pair = collision && `${[row, collision.other].sort()}`;
      if (this.scale < DETAIL || pair && named.has(pair)) continue;
      named.add(pair);
      const text = collision ? `collision: ${episode.nameOf(onset.step, row)} and ${episode.nameOf(onset.step, collision.other)}`
        : describeOnset(episode, onset);
      const width = context.measureText(text).width + 8, x = clamp(left - width / 2, 0, this.width - width);
      const places = Array.from({ length: 24 }, (_, n) => n % 2 ? top + radius + 9 * n - 6 : top - radius - 9 * n - 19);
      const y = places.find((y) => y > 0 && y + 16 < this.height
        && taken.every((box) => x >= box[2] || x + width <= box[0] || y >= box[3] || y + 16 <= box[1]));
      if (y === undefined) continue;
      taken.push([x, y, x + width, y + 16]);
      context.fillRect(x, y, width, 16);
      context.fillStyle = "white";
      context.fillText(text, x + 4, y + 12);
    }
  }

  // The pixels that a vehicle lies within: left, top, right and bottom.
  boxOf(episode, step, row) {
    const pose = episode.pose(step, row), [left, top] = this.toPixels(pose);
    const [cos, sin] = [Math.cos, Math.sin].map((part) => Math.abs(part(pose.heading)) * this.scale / 2);
    const [long, wide] = [episode.vehicles.length, episode.vehicles.width].map((field) => field.at(step, row));
    const [across, down] = [long * cos + wide * sin + 2, long * sin + wide * cos + 2];
    return [left - across, top - down, left + across, top + down];
  }

  drawScaleBar(context) {
    const metres = 10 ** Math.floor(Math.log10(200 / this.scale));
    context.fillStyle = this.colours.ink;
    context.fillRect(10, this.height - 28, metres * this.scale, 2);
    context.fillText(`${metres} m`, 10, this.height - 10);
  }
}

// A route is stored from where the vehicle last entered a lane, so its first stretch is behind.
function nearestOn(line, { x, y }) {
  let best = { x: line[0], y: line[1], next: 2, gap: Infinity }, covered = 0;
  for (let i = 2; i < line.length && covered < 150; i += 2) {
    const dx = line[i] - line[i - 2], dy = line[i + 1] - line[i - 1], length = Math.hypot(dx, dy);
    const part = clamp(((x - line[i - 2]) * dx + (y - line[i - 1]) * dy) / (length ** 2 || 1), 0, 1);
    const point = { x: line[i - 2] + part * dx, y: line[i - 1] + part * dy, next: i };
    const gap = Math.hypot(x - point.x, y - point.y);
    if (gap < best.gap) best = { ...point, gap };
    covered += length;
  }
  return best;
}

// Unpacks what page_data.py wrote.

const element = (id) => document.getElementById(id);
const made = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
const rgb = (colour) => `rgb(${colour})`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Table {
  constructor(values, shape) {
    this.values = values;
    this.shape = shape;
  }

  at(...indices) {
    return this.values[indices.reduce((place, index, axis) => place * this.shape[axis] + index)];
  }
}

async function inflated(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackedTable({ packed, shape, unit }) {
  const bytes = await inflated(packed);
  const count = bytes.length / 4, row = count / shape[0], numbers = new Int32Array(count);
  for (let i = 0; i < count; i++) {
    const change = bytes[i] | bytes[count + i] << 8 | bytes[2 * count + i] << 16 | bytes[3 * count + i] << 24;
    numbers[i] = change + (i < row ? 0 : numbers[i - row]);
  }
  if (unit === 1) return new Table(numbers, shape);
  const floats = new Float32Array(numbers.buffer);
  if (unit !== null) for (let i = 0; i < count; i++) floats[i] = numbers[i] * unit;
  return new Table(floats, shape);
}

async function unpacked(data) {
  if (data === null || typeof data !== "object") return data;
  if (Array.isArray(data)) return Promise.all(data.map(unpacked));
  if ("packed" in data) return unpackedTable(data);
  return Object.fromEntries(await unpacked(Object.entries(data)));
}

// One of a set of lines, as x, y, x, y...
function lineOf({ points, ends }, index) {
  return points.values.subarray(index ? 2 * ends.at(index - 1) : 0, 2 * ends.at(index));
}

// Lines `first` to `last` as one path, with the box around it.
function shapeOf(lines, first, last) {
  const path = new Path2D(), box = [Infinity, Infinity, -Infinity, -Infinity];
  for (let index = first; index < last; index++) {
    const line = lineOf(lines, index);
    for (let i = 0; i < line.length; i += 2) {
      const x = line[i], y = line[i + 1];
      if (i) path.lineTo(x, y); else path.moveTo(x, y);
      box[0] = Math.min(box[0], x); box[1] = Math.min(box[1], y);
      box[2] = Math.max(box[2], x); box[3] = Math.max(box[3], y);
    }
  }
  return { path, box };
}

async function loadedMap(data) {
  const map = await unpacked(data);
  for (const [name, layer] of Object.entries(map.layers)) {
    map.layers[name] = layer.tiles.map((end, tile) => shapeOf(layer, layer.tiles[tile - 1] ?? 0, end));
  }
  const { lamps } = map;
  map.lamps = lamps.links.map(([signal, link], n) => ({ signal, link, ...shapeOf(lamps, n, n + 1) }));
  return map;
}

class Episode {
  constructor(data, { events, kinds }) {
    Object.assign(this, data, { events, kinds });
    [this.steps, this.count] = this.vehicles.x.shape;
    this.onsets = this.triggers.map((one) => ({ ...one, time: one.step < 0 ? null : this.time.at(one.step), trigger: true }));
    const collisions = new Map(this.collisions.map((one) => [`${one.step} ${one.row}`, one]));
    // An event is listed on the step that it begins. Steps before the replay count back from -1.
    for (let row = 0; row < this.agents && this.outcomes; row++) {
      const known = this.earlier?.time.shape[0] ?? 0;
      for (let step = -Math.min(known, this.countEarlier(row, 0)), before = 0; step < this.steps; step++) {
        const [bits, time] = step < 0 ? [this.earlier.events.at(known + step, row), this.earlier.time.at(known + step)]
          : [this.outcomes.events.at(step, row), this.time.at(step)];
        if (step > 0 && !this.continues(step - 1, row)) before = 0;
        events.forEach((name, bit) => {
          const collision = name === "collision" && collisions.get(`${step} ${row}`);
          if ((bits & ~before) >> bit & 1) this.onsets.push({ step, time, row, name, collision });
        });
        before = bits;
      }
    }
    this.onsets.sort((a, b) => a.step - b.step);
  }

  format(seconds) {
    return `${seconds.toFixed(this.period < 0.1 ? 2 : 1)} s`;
  }

  clock(step) {
    return this.format(this.time.at(step));
  }

  // The first step that is at a time, or after it. With no time, the first of all.
  stepAt(seconds) {
    const step = this.time.values.findIndex((time) => !(time < seconds - this.period / 2));
    return step < 0 ? this.steps - 1 : step;
  }

  happens(step, row, name) {
    return row < this.agents && Boolean(this.outcomes?.events.at(step, row) >> this.events.indexOf(name) & 1);
  }

  // How many steps an agent had taken before the one that led to its `first` in the replay.
  countEarlier(row, first) {
    return first || !this.shown(0, row) ? 0 : Math.max(this.decisions.at(0, row) - 1, 0);
  }

  // The first step that counts towards an agent's episode. Before the replay, it is negative.
  begins({ row, first, last }) {
    const hasFailed = this.lasted !== null && row === this.follow && last === this.steps - 1;
    return hasFailed ? this.steps - this.lasted : first - this.countEarlier(row, first);
  }

  onsetsOf(life) {
    const begins = this.begins(life);
    return this.onsets.filter((one) => one.trigger || one.row === life.row && one.step >= begins && one.step <= life.last);
  }

  lives(life, step) {
    return life !== null && life.first <= step && step <= life.last && this.shown(step, life.row);
  }

  recordedPose(step, row) {
    if (!this.recorded?.known.at(step, row)) return undefined;
    const [x, y, heading] = ["x", "y", "heading"].map((name) => this.recorded[name].at(step, row));
    return { x, y, heading };
  }

  shown(step, row) {
    return Boolean(this.vehicles.present.at(step, row) || this.vehicles.active.at(step, row));
  }

  // Whether the same vehicle is in this row on this step and the next.
  continues(step, row) {
    const { id } = this.vehicles;
    return step >= 0 && step + 1 < this.steps && this.shown(step, row) && this.shown(step + 1, row)
      && id.at(step, row) === id.at(step + 1, row) && this.time.at(step + 1) >= this.time.at(step);
  }

  // The first and last steps of the vehicle that is in this row, or last was, or next will be.
  // A recorded one may be absent for a while in between.
  life(step, row) {
    while (step > 0 && !this.shown(step, row)) step--;
    while (step < this.steps - 1 && !this.shown(step, row)) step++;
    const { id } = this.vehicles, [first, last] = [-1, 1].map((way) => {
      let end = step;
      for (let n = step + way; id.at(n, row) === id.at(step, row) && way * (this.time.at(n) - this.time.at(n - way)) >= 0; n += way) {
        if (this.shown(n, row)) end = n;
      }
      return end;
    });
    return { row, first, last };
  }

  // The row to which a hand-over has taken a vehicle by this step, if any.
  movedTo({ row, first }, step) {
    const { id } = this.vehicles, seconds = this.time.at(step) - this.time.at(first);
    if (Math.abs(seconds - (step - first) * this.period) > this.period / 2) return undefined;  // the world has restarted
    for (let other = 0; other < this.count; other++) {
      if (other !== row && this.shown(step, other) && id.at(step, other) === id.at(first, row)) return other;
    }
  }

  // `position` is a step with a fraction.
  pose(position, row) {
    const step = Math.floor(position), part = this.continues(step, row) ? position - step : 0;
    const { x, y, heading } = this.vehicles, next = part ? step + 1 : step;
    const between = (field) => field.at(step, row) + part * (field.at(next, row) - field.at(step, row));
    const turn = heading.at(next, row) - heading.at(step, row);
    const shortest = turn - 2 * Math.PI * Math.round(turn / (2 * Math.PI));
    return { x: between(x), y: between(y), heading: heading.at(step, row) + part * shortest };
  }

  groupOf(row) {
    return row < this.agents ? this.groups.findLast((group) => group.first <= row) : undefined;
  }

  nameOf(step, row) {
    const group = this.groupOf(row), own = this.names.text[this.names.of.at(step, row)];
    const kind = this.kinds[this.vehicles.kind.at(step, row)];
    if (!group) return own ? `${kind} “${own}”` : `${kind} ${this.vehicles.id.at(step, row)}`;
    return `agent ${row}${own && ` “${own}”`}${group.name === null ? "" : ` (${group.name})`}`;
  }
}
